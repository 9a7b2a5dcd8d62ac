import pytest

from cogs_server.map.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "map.sqlite", write=True)
    yield store
    store.close()
