import pytest

from cogs_core.errors import InputError
from cogs_server.ros.robot_registry import MAX_ROBOTS, Roster


def said(roster):
    return " ".join(problem.text for problem in roster.problems())


def test_a_restart_is_not_taken_for_a_second_robot():
    roster = Roster()
    for session in "first", "first", "second":
        roster.hear("rover", session, 0, True)
    assert said(roster) == ""
    roster.hear("rover", "first", 0, True)
    assert "Two agents" in said(roster)


def test_only_a_clock_that_stays_off_is_reported(monkeypatch):
    roster = Roster()
    for second in range(30):
        monkeypatch.setattr("time.monotonic", lambda now=second: now)
        roster.hear("delayed", "s", second % 10, True)
        roster.hear("wrong", "s", -3600, True)
    assert ("wrong's clock" in said(roster), "delayed" in said(roster)) == (True, False)


def test_robots_are_limited():
    roster = Roster()
    for number in range(MAX_ROBOTS):
        roster.hear(f"r{number}", "s", 0, True)
    with pytest.raises(InputError, match=f"{MAX_ROBOTS} robots"):
        roster.hear("another", "s", 0, True)
