import tracemalloc
from functools import partial

import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.wire.delivery import CHUNK_BYTES, WINDOW, Chunk, Receiver, Sender


def sender_of(messages):
    return Sender(partial(next, iter(messages), None))


def deliver(messages, rng, loss=0.0, restarts=0.0):
    """Carry messages over a link that loses, repeats and delays. Return what was stored."""
    stored, sender, sent = [], sender_of(messages), 0
    receiver, chunks, answers = Receiver(), [], []

    def copies(item, now):
        count = rng.choice(3, p=[loss, 1 - 2 * loss, loss])
        return [(now + rng.exponential(loss), item) for _ in range(count)]

    for now in np.arange(0, 2000, 0.1):
        due = sender.due(now)
        sent += len(due)
        chunks += [copy for chunk in due for copy in copies(chunk, now)]
        if rng.random() < restarts:
            receiver = Receiver()
        for _, chunk in (each for each in chunks if each[0] <= now):
            answers += copies(
                (chunk.message, chunk.position, receiver.take("a", chunk, stored.append)), now
            )
        for _, answer in (each for each in answers if each[0] <= now):
            sender.acknowledge(*answer, now)
        chunks, answers = ([each for each in link if each[0] > now] for link in (chunks, answers))
        if sender.is_idle and not due:
            return stored, sent
    raise AssertionError("Delivery never ended")


def some_messages(rng):
    sizes = [1, CHUNK_BYTES, CHUNK_BYTES + 1, *rng.integers(1, 40 * CHUNK_BYTES, 10)]
    return [rng.bytes(size) for size in sizes]


def test_a_good_link_carries_each_chunk_once():
    rng = np.random.default_rng(0)
    messages = some_messages(rng)
    stored, sent = deliver(messages, rng)
    assert stored == messages
    assert sent == sum(-(-len(each) // CHUNK_BYTES) for each in messages)


@pytest.mark.parametrize("seed", range(5))
def test_loss_repeats_and_reordering_store_each_message_once(seed):
    rng = np.random.default_rng(seed)
    messages = some_messages(rng)
    assert sorted(deliver(messages, rng, loss=0.3)[0]) == sorted(messages)


@pytest.mark.parametrize("seed", range(5))
def test_a_receiver_that_restarts_still_gets_everything(seed):
    rng = np.random.default_rng(seed)
    messages = some_messages(rng)
    assert set(deliver(messages, rng, loss=0.1, restarts=0.02)[0]) == set(messages)


def test_without_answers_one_window_is_repeated_and_all_is_kept():
    sender = sender_of([bytes(100 * CHUNK_BYTES)])
    first = sender.due(0)
    assert (len(first), sender.due(0.5), sender.due(60)) == (WINDOW, [], first)
    assert not sender.is_idle


def test_a_message_that_could_not_be_stored_is_not_acknowledged():
    faults, stored = [OSError()], []

    def store(data):
        if faults:
            raise faults.pop()
        stored.append(data)

    receiver, chunk = Receiver(), Chunk(0, 0, 1, b"data")
    with pytest.raises(OSError):  # noqa: PT011
        receiver.take("a", chunk, store)
    assert receiver.take("a", chunk, store)
    assert stored == [b"data"]


@pytest.mark.parametrize("chunk", [(0, 1, 1, b""), (0, 0, 2**31, b""), (0, 0, 1, bytes(10**5))])
def test_a_malformed_chunk_is_refused(chunk):
    with pytest.raises(InputError):
        Receiver().take("a", Chunk(*chunk), print)


def test_messages_that_never_end_take_bounded_memory(monkeypatch):
    monkeypatch.setattr("cogs_core.wire.delivery._HELD_CHUNKS", 100)
    receiver = Receiver()
    tracemalloc.start()
    for number in range(5000):
        receiver.take("flood", Chunk(number, 0, 2, bytes(CHUNK_BYTES)), print)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * CHUNK_BYTES
    assert receiver.take("honest", Chunk(0, 0, 1, b"data"), len)
