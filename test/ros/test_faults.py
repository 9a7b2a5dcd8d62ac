"""Every kind of fault at once, briefly. benchmarks/ros_faults.py runs each at length."""

import shutil
import subprocess

import pytest

from faults.mission import Faults, run_mission
from faults.network import ISOLATED, TOOLS


def test_nothing_is_lost_to_a_bad_link_and_kills():
    probe = [*ISOLATED, "ip", "tuntap", "add", "mode", "tap"]
    if not all(map(shutil.which, TOOLS)) or subprocess.run(probe).returncode:
        pytest.skip(f"This needs network namespaces, tap devices and {', '.join(TOOLS)}")
    link = {"loss": 10, "delay": 50, "rate": 8, "partition": 3}
    outcome = run_mission(Faults(**link, agent_kills=1, server_kills=1, visits=6))
    assert outcome["dropped"] > 50
    assert (outcome["exact"], outcome["components"]) == (True, 1)
    assert outcome["keyframes"] > 20
    assert outcome["ate_cm"] < 0.5
    assert outcome["psnr"] > 25
