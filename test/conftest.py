import os
import re
import shutil
from importlib.util import find_spec

import pytest
import torch

from cogs_core.devices import CPU, set_up_device

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read as Triton is imported

ROS_MODULE = re.compile(r"rclpy|tf2_ros|\w+_(msgs|interfaces)")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


class ModuleWithoutRos(pytest.Module):
    """Skips a test file that imports ROS."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            if isinstance(cause, ImportError) and ROS_MODULE.match(cause.name or ""):
                pytest.skip(f"{self.nodeid} needs ROS", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return None if find_spec("rclpy") else ModuleWithoutRos.from_parent(parent, path=module_path)


@pytest.fixture(scope="session", autouse=True)
def _thread_pools():
    set_up_device("cpu")


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright  # only the browser tests need it

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*OFFLINE, "--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser):
    """A page that may not fail, and reaches nothing but this machine."""
    faults, page = [], browser.new_page(viewport={"width": 800, "height": 500})
    page.on("pageerror", faults.append)
    page.route(
        lambda url: not url.startswith(("file:", "http://127.0.0.1:")),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def cuda(monkeypatch):
    """The CUDA back end. Without a GPU, Triton interprets its kernels and torch plays gsplat's."""
    from cogs_core.optimisation.compute.cuda import CudaBackEnd
    from reference import stand_in_for_gsplat

    if torch.cuda.is_available():
        return CudaBackEnd(torch.device("cuda"))
    stand_in_for_gsplat(monkeypatch)
    return CudaBackEnd(CPU)
