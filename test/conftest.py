import pytest

from cogs_core.devices import set_up_device


@pytest.fixture(scope="session", autouse=True)
def _thread_pools():
    set_up_device("cpu")
