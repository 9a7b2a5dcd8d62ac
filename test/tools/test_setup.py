"""`cogs setup`, in processes of its own, where no other test has loaded a kernel."""

import json
import os
import subprocess
import sys
from pathlib import Path

from command import cogs

SOURCE = Path(__file__).parents[2] / "src"
REPORT = """
import gc, json, sys
from numba.core.dispatcher import Dispatcher
from cogs_core.settings import Settings
from cogs_tools.cli.preparation import prepare

prepare(Settings(device="cpu"), agent_only=sys.argv[1] == "agent")
kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
kernels = [each for each in kernels if each.__module__.startswith("cogs_")]
nested = {name for each in kernels for name in each.py_func.__code__.co_names}
unused = [
    f"{each.__module__}.{each.__name__}"
    for each in kernels
    if each.targetoptions.get("nogil") and not each.signatures and each.__name__ not in nested
]
modules, loaded = list(sys.modules), {each: len(each.signatures) for each in kernels}

from cogs_agent.agent import Agent
from cogs_core.devices import CPU
from cogs_core.geometry.lens import Lens
from cogs_tools.simulator import Room, room_camera, route

camera, room = room_camera(848, 480), Room()
agent = Agent("robot", Lens.of(camera), Settings(), CPU)
for number, pose in enumerate(route(0, 90)[:3]):
    agent.track(number, room.render_frame(camera, pose, number / 30))
agent.finish()
late = [each.__name__ for each in kernels if len(each.signatures) > loaded[each]]
print(json.dumps({"unused": unused, "modules": modules, "late": late}))
"""


def set_up(role, **environment):
    command = [sys.executable, "-c", REPORT, role]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def modules_with_kernels(*packages):
    paths = (path for package in packages for path in (SOURCE / package).rglob("*.py"))
    return {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        for path in paths
        if "\n@kernel\n" in path.read_text()
    }


def test_setup_runs_every_kernel():
    report = set_up("server")
    assert report["unused"] == report["late"] == []
    assert modules_with_kernels(".") <= set(report["modules"])


def test_an_agent_is_set_up_without_the_model(tmp_path):
    report = set_up("agent", HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1")
    assert [each for each in report["unused"] if each.startswith("cogs_agent")] == []
    assert report["late"] == []
    assert modules_with_kernels("cogs_agent", "cogs_core") <= set(report["modules"])
    assert not {"transformers", "gtsam"} & set(report["modules"])


def test_setup_fails_if_the_model_cannot_be_had(tmp_path):
    (tmp_path / "my.yaml").write_text(f"loops: {{model: {tmp_path}}}")
    assert "Cannot load the place recognition model" in cogs(
        "setup", "--config", tmp_path / "my.yaml"
    )
