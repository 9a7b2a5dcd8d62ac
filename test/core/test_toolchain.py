"""What is said when gsplat cannot be built. The GPU and its failure are stand-ins."""

import os
import subprocess
import sys

import pytest
import torch
from torch.utils import cpp_extension

from cogs_core import devices
from cogs_core.rendering import toolchain
from command import cogs

BUILD_OUTPUT = """Error building extension 'gsplat_cuda': [1/28] nvcc -c Adam.cu
FAILED: Adam.cuda.o
nvcc fatal   : Unsupported gpu architecture 'compute_61'
ninja: build stopped: subcommand failed."""


def write_program(path, output=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)


def fail_with(monkeypatch, error):
    def render():
        raise error

    monkeypatch.setattr(devices, "_try_gpu", render)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Return the folder of a complete toolchain, whose build fails all the same."""
    for name in "ninja", "c++", "Python.h":
        write_program(tmp_path / "bin" / name)
    write_program(tmp_path / "bin/nvcc", "Cuda compilation tools, release 13.0, V13.0.88")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(toolchain.sysconfig, "get_path", lambda _: str(tmp_path / "bin"))
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A GPU")
    fail_with(monkeypatch, RuntimeError(BUILD_OUTPUT))
    return tmp_path / "bin"


def test_gsplat_finds_ninja_in_a_venv_that_is_not_activated(tmp_path):
    code = """
import torch
from torch.utils.cpp_extension import is_ninja_available
from cogs_core.rendering import cuda
from cogs_core.geometry.camera import Camera
before = is_ninja_available()
cuda.rasterise(torch.ones(0, 14), torch.ones(0), torch.eye(4)[None], Camera(8, 8, 8, 8, 4, 4))
print(before, is_ninja_available())
"""
    environment = os.environ | {"PATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["False", "True"]


@pytest.mark.parametrize(
    ("missing", "remedy"),
    [("ninja", "pip install ninja"), ("nvcc", "CUDA_HOME"), ("c++", "g++"), ("Python.h", "-dev")],
)
def test_the_doctor_names_the_missing_tool(tools, missing, remedy, capsys):
    (tools / missing).unlink()
    cogs("doctor", "--agent")
    (line,) = (each for each in capsys.readouterr().out.splitlines() if each.startswith("gsplat"))
    assert remedy in line
    assert ("nvcc" in line.replace(str(tools), "")) == (missing == "nvcc")


def test_other_causes_are_told_apart(tools, monkeypatch):
    assert "Unsupported gpu architecture 'compute_61'" in devices.cuda_obstacle()
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    assert "is of CUDA 13, and torch of 12.8" in devices.cuda_obstacle()
    fail_with(monkeypatch, RuntimeError("CUDA error: out of memory"))
    assert "memory is full" in devices.cuda_obstacle()
