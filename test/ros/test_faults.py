"""Bad networks and crashes, briefly. benchmarks/ros_faults.py runs each fault at length."""

import pytest

from faults.mission import Faults, run_mission
from faults.network import TOOLS, can_isolate, run_isolated


@pytest.fixture(autouse=True)
def _namespaces():
    if not can_isolate():
        pytest.skip(f"This needs network namespaces, tap devices and {', '.join(TOOLS)}")


def test_without_multicast_a_robot_finds_the_last_of_12_processes_on_its_static_peer():
    assert run_isolated("faults.static_peers", "12") == {"without peers": 0, "with peers": 12}


def test_nothing_is_lost_to_a_bad_link_and_kills():
    link = {"loss": 10, "delay": 50, "rate": 8, "partition": 3}
    outcome = run_mission(Faults(**link, agent_kills=1, server_kills=1, visits=6))
    assert outcome["dropped"] > 50
    assert (outcome["exact"], outcome["components"]) == (True, 1)
    assert outcome["keyframes"] > 20
    assert outcome["ate_cm"] < 0.5
    assert outcome["psnr"] > 25
