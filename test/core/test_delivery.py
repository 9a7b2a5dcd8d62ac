import heapq
import tracemalloc
from functools import partial
from itertools import count

import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.wire.delivery import CELL, Chunk, Reassembler, Sender
from cogs_core.wire.pacing import MAX_RUN, MIN_WINDOW


def sender_of(messages):
    return Sender(partial(next, iter(messages), None))


def deliver(messages, rng, loss=0.0, jitter=0.0, restarts=0.0, rate=1e7, delay=0.0, queue=0.4):
    """Carry messages over a simulated link of `rate` bytes a second, which loses packets.

    Return what was stored, the bytes sent, and the simulated seconds.
    """
    stored, sender, sent = [], sender_of(messages), 0
    receiver, events, order, busy_until = Reassembler(), [], count(), 0.0

    def carry(item, now, packets):
        for _ in range(1 + (rng.random() < jitter)):
            if rng.random() < (1 - loss) ** packets:
                heapq.heappush(events, (now + delay + rng.exponential(jitter), next(order), item))

    for now in np.arange(0, 600, 0.02):
        for chunk in (due := sender.due(now)):
            sent += len(chunk.data)
            if busy_until < now + queue:
                busy_until = max(busy_until, now) + len(chunk.data) / rate
                carry(chunk, busy_until, len(chunk.data) / CELL)
        if sender.is_idle and not due:
            return stored, sent, now
        if rng.random() < restarts:
            receiver = Reassembler()
        while events and events[0][0] <= now:
            if isinstance(item := heapq.heappop(events)[2], Chunk):
                carry((item.serial, item.message, receiver.take("a", item, stored.append)), now, 1)
            else:
                sender.acknowledge(*item, now)
    raise AssertionError("Delivery never ended")


def some_messages(rng, most=300):
    sizes = [1, CELL, CELL + 1, *rng.integers(1, most * CELL, 20)]
    return [rng.bytes(size) for size in sizes]


def test_a_good_link_carries_each_byte_once():
    rng = np.random.default_rng(0)
    messages = some_messages(rng)
    assert deliver(messages, rng)[:2] == (messages, sum(map(len, messages)))


@pytest.mark.parametrize("seed", range(5))
def test_loss_repeats_and_reordering_store_each_message_once(seed):
    rng = np.random.default_rng(seed)
    messages = some_messages(rng, 40)
    assert sorted(deliver(messages, rng, loss=0.3, jitter=0.1)[0]) == sorted(messages)


@pytest.mark.parametrize("seed", range(5))
def test_a_receiver_that_restarts_still_gets_everything(seed):
    rng = np.random.default_rng(seed)
    messages = some_messages(rng, 40)
    assert set(deliver(messages, rng, loss=0.1, jitter=0.02, restarts=0.01)[0]) == set(messages)


@pytest.mark.parametrize(("loss", "delay", "share"), [(0, 0, 0.9), (0, 0.2, 0.7), (0.2, 0.2, 0.35)])
def test_a_slow_link_is_used_and_not_swamped(loss, delay, share):
    rng = np.random.default_rng(0)
    size = sum(map(len, messages := some_messages(rng)))
    _, sent, seconds = deliver(messages, rng, loss, rate=250e3, delay=delay)
    assert size / seconds > share * 250e3
    assert sent < 1.2 * size / (1 - loss) ** 2


def test_a_link_that_takes_seconds_still_delivers():
    messages = [bytes(200 * CELL)]
    assert deliver(messages, np.random.default_rng(0), delay=4)[0] == messages


def test_without_answers_little_is_repeated_and_all_is_kept():
    sender = sender_of([bytes(1000 * CELL)])
    sent = [sum(len(chunk.data) for chunk in sender.due(now)) for now in range(100)]
    assert 0 < sum(sent[50:]) < 15 * MIN_WINDOW * CELL
    assert not sender.is_idle


def test_a_message_that_could_not_be_stored_is_not_acknowledged():
    faults, stored = [OSError()], []

    def store(data):
        if faults:
            raise faults.pop()
        stored.append(data)

    receiver, chunk = Reassembler(), Chunk(0, 0, 0, 1, b"data")
    with pytest.raises(OSError):  # noqa: PT011
        receiver.take("a", chunk, store)
    assert receiver.take("a", chunk, store)
    assert stored == [b"data"]


@pytest.mark.parametrize(
    "chunk", [(1, 1, b"x"), (0, 1, b""), (0, 2**31, b"x"), (0, 99, bytes(MAX_RUN * CELL + 1))]
)
def test_a_malformed_chunk_is_refused(chunk):
    with pytest.raises(InputError):
        Reassembler().take("a", Chunk(0, 0, *chunk), print)


def test_messages_that_never_end_take_bounded_memory(monkeypatch):
    monkeypatch.setattr("cogs_core.wire.delivery._HELD_CELLS", 100)
    receiver = Reassembler()
    tracemalloc.start()
    for number in range(5000):
        receiver.take("flood", Chunk(0, number, 0, 2, bytes(CELL)), print)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * CELL
    assert receiver.take("honest", Chunk(0, 0, 0, 1, b"data"), len)
