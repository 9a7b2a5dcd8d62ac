"""The tools with which gsplat compiles its CUDA kernels, and why a build fails."""

import os
import re
import shutil
import subprocess
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch


@cache
def prepare_build() -> None:
    """gsplat runs ninja from PATH at every start, and a venv is on PATH only if activated."""
    if not shutil.which("ninja"):
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    os.environ.setdefault("MAX_JOBS", "4")  # its own 10 compilers can exhaust the memory
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # it warns if the choice is left open


def missing_tool() -> str | None:
    """Return the first thing that a build lacks, with the remedy."""
    from torch.utils import cpp_extension  # slow to import

    if not find_spec("gsplat"):
        return "gsplat is not installed. Install the `cuda` extra"
    if not shutil.which("ninja"):
        return "gsplat finds no ninja. Run `pip install ninja`"
    nvcc = Path(cpp_extension.CUDA_HOME or "/usr/local/cuda") / "bin/nvcc"
    if not nvcc.exists():
        return f"gsplat finds no {nvcc}. Install CUDA {torch.version.cuda}, or set CUDA_HOME"
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)\.\d+", banner)
    if release and not str(torch.version.cuda).startswith(f"{release[1]}."):
        return (
            f"{nvcc} is of CUDA {release[1]}, and torch of {torch.version.cuda}. "
            "Set CUDA_HOME to a toolkit of torch's version"
        )
    if not shutil.which(cpp_extension.get_cxx_compiler()):  # type: ignore[no-untyped-call]
        return "gsplat finds no C++ compiler. Install g++"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "gsplat finds no Python.h. Install python3-dev"
    return None


def first_error(output: str) -> str:
    """Return the line of a failed build's output that names the cause."""
    found = re.search(r"^.*(error ?:|nvcc fatal|Killed).*$", output, re.MULTILINE)
    return (found[0] if found else output).strip().partition("\n")[0]
