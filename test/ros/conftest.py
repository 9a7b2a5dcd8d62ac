import os

import pytest

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # or a number of the wrong type is silently corrupted


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def fleet(logs):
    from cogs_tools.ros.fleet import local_fleet  # needs ROS

    with local_fleet(logs) as fleet:
        yield fleet
