import sqlite3
from types import SimpleNamespace

import pytest

from cogs_core.errors import InputError
from cogs_core.wire.delivery import CELL, HEARTBEAT, Chunk
from cogs_server.ros import storage_queue
from cogs_server.ros.storage_queue import Arrival, Outcome, StorageQueue


@pytest.fixture
def link():
    def receive(data, robot):
        if link.errors:
            raise link.errors.pop()
        link.stored.append(data)

    def send(chunk, last_stored=""):
        def acknowledge(outcome):
            link.answers.append((chunk.serial, outcome))

        queue.take(Arrival("rover", "session", last_stored, chunk, acknowledge))

    link = SimpleNamespace(stored=[], answers=[], errors=[], faults=[], send=send)
    session = SimpleNamespace(receive=receive, holds=lambda digest: digest == "held")
    queue = StorageQueue(session, link.faults.append)
    link.work = queue.work
    return link


def test_a_message_is_acknowledged_only_once_it_is_stored_and_is_stored_once(link):
    for serial, position in enumerate([0, 1, 1]):
        link.send(Chunk(serial, 0, position, 2, bytes(CELL)))
    assert (link.answers, link.stored) == ([(0, Outcome())], [])
    link.work()
    link.send(Chunk(3, 0, 1, 2, bytes(CELL)))
    link.work()
    assert link.answers[1:] == [(2, Outcome(stored=True)), (3, Outcome(stored=True))]
    assert link.stored == [bytes(2 * CELL)]


def test_a_disk_fault_gets_no_answer_and_bad_data_a_refusal(link):
    link.errors += InputError("bad"), sqlite3.OperationalError("full")
    for serial in range(3):
        link.send(Chunk(serial, 0, 0, 1, b"data"))
        link.work()
    assert link.answers == [(1, Outcome(refusal="bad")), (2, Outcome(stored=True))]
    assert len(link.faults) == 1


def test_a_heartbeat_learns_what_the_store_lacks(link):
    for digest in "held", "lost":
        link.send(HEARTBEAT, digest)
        link.work()
    assert [outcome for _, outcome in link.answers] == [Outcome(), Outcome(lacks="lost")]


@pytest.mark.parametrize(("limit", "value"), [("MAX_WAITING", 2), ("MAX_WAITING_BYTES", 9)])
def test_a_full_queue_leaves_a_message_to_be_sent_again(link, limit, value, monkeypatch):
    monkeypatch.setattr(storage_queue, limit, value)
    for number in range(3):
        link.send(Chunk(number, number, 0, 1, b"data"))
    for _ in range(3):
        link.work()
    link.send(Chunk(3, 2, 0, 1, b"data"))
    link.work()
    assert link.answers == [(serial, Outcome(stored=True)) for serial in (0, 1, 3)]
