"""The publishers and the client over real DDS, around a synthetic map."""

import pytest
from cogs_msgs.msg import MapUpdate
from cogs_msgs.srv import GetMapUpdate
from std_msgs.msg import String

from cogs_core.ros import names, qos
from cogs_server.ros.lazy_publisher import LazyPublisher
from cogs_server.ros.update_publisher import UpdatePublisher
from cogs_tools.ros.map_client import MapClient
from ros_peers import differences, listen
from synthetic_map import SyntheticMap, shift


@pytest.fixture
def lossy(monkeypatch):
    """Return a list; for each item put in it, clients miss one update."""
    losses, hear = [], MapClient._on_update
    monkeypatch.setattr(
        MapClient, "_on_update", lambda *given: losses.pop() if losses else hear(*given)
    )
    return losses


def test_a_client_gets_a_snapshot_then_changes_and_recovers_what_it_misses(fleet, lossy):
    store, publisher, asked = SyntheticMap(100, 4000), UpdatePublisher(fleet.node), []

    def answer(request, response):
        asked.append(request.revision)
        response.update = publisher.update_after(store, request.epoch, request.revision)
        return response

    def publish():
        asked.clear()
        publisher.publish(store, store.index())

    def follow():
        fleet.wait_until(lambda: client.is_current and not differences(client.map, store), 60)

    fleet.node.create_service(GetMapUpdate, names.GET_MAP_UPDATE, answer)
    publish()
    assert len(store.reads) == 100  # to index them, and not again for nobody
    client = MapClient(fleet.node)
    heard = listen(fleet, MapUpdate, names.MAP_UPDATES, qos.MAP_UPDATES)
    follow()

    new, store.poses[2] = store.add(), shift(z=1)
    del store.versions[3], store.versions[4], store.poses[4]
    publish()
    publish()
    follow()
    fleet.wait_until(lambda: len(heard) > 1)
    assert ([[b.keyframe for b in each.blocks] for each in heard], asked) == ([[], [new]], [])

    lossy.append(1)
    store.versions[5] += 1
    publish()
    fleet.wait_until(lambda: not lossy)
    store.versions[6] += 1
    publish()
    follow()
    assert asked == [heard[1].revision]

    store.versions = {key: version + 1 for key, version in store.versions.items()}
    publish()  # more than the topic's queue holds
    follow()
    assert (len(asked) > qos.MAP_UPDATES.depth, len(heard[-1].blocks)) == (True, 0)

    store = SyntheticMap(2, 10)
    publisher.begin_epoch()
    publish()
    follow()


def test_a_lazy_topic_costs_nothing_unheard_and_is_never_stale(fleet):
    publisher, built = LazyPublisher(fleet.node, String, "/lazy"), []

    def offer(text):
        publisher.offer(text, lambda store: built.append(text) or String(data=text))
        publisher.serve(None)

    def first_heard():
        heard = []
        subscription = fleet.node.create_subscription(String, "/lazy", heard.append, qos.LATCHED)
        fleet.wait_until(lambda: publisher.serve(None) or heard, 60)
        offer(heard[0].data)
        fleet.node.destroy_subscription(subscription)
        fleet.wait_until(lambda: not fleet.node.count_subscribers("/lazy"), 60)
        return heard[0].data

    offer("a")
    offer("b")
    assert first_heard() == "b"
    offer("c")
    offer("d")
    assert (first_heard(), built) == ("d", ["b", "d"])
