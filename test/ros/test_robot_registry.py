import pytest

from cogs_core.errors import InputError
from cogs_server.ros.robot_registry import MAX_ROBOTS, RobotRegistry


def said(registry):
    return " ".join(problem.text for problem in registry.problems())


def test_a_restart_is_not_taken_for_a_second_robot():
    registry = RobotRegistry()
    for session in "first", "first", "second":
        registry.update("rover", session, 0, True)
    assert said(registry) == ""
    registry.update("rover", "first", 0, True)
    assert "Two agents" in said(registry)


def test_only_a_clock_that_stays_off_is_reported(monkeypatch):
    registry = RobotRegistry()
    for second in range(30):
        monkeypatch.setattr("time.monotonic", lambda now=second: now)
        registry.update("delayed", "s", second % 10, True)
        registry.update("wrong", "s", -3600, True)
    assert ("wrong's clock" in said(registry), "delayed" in said(registry)) == (True, False)


def test_robots_are_limited():
    registry = RobotRegistry()
    for number in range(MAX_ROBOTS):
        registry.update(f"r{number}", "s", 0, True)
    with pytest.raises(InputError, match=f"{MAX_ROBOTS} robots"):
        registry.update("another", "s", 0, True)
