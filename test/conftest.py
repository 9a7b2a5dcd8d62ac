import re
from importlib.util import find_spec

import pytest

from cogs_core.devices import set_up_device

ROS_MODULE = re.compile(r"rclpy|tf2_ros|\w+_(msgs|interfaces)")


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
