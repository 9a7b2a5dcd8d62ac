import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from cogs_agent.uplink.outbox import Outbox
from cogs_core.errors import InputError
from cogs_core.wire.messages import digest_of
from damage import cut_blob, cut_file, erase_root_page, flip_bit

MESSAGES = [np.random.default_rng(number).bytes(10_000) for number in range(20)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "robot.sqlite"


def fill(outbox, messages):
    for data in messages:
        outbox.put(data)
        outbox.write()


def deliver(outbox):
    sent = list(iter(outbox.fetch, None))
    for data in sent:
        outbox.confirm(data)
    outbox.write()
    return sent


def test_what_was_committed_outlasts_a_kill(path):
    program = (
        "import os, pathlib, sys; from cogs_agent.uplink.outbox import Outbox\n"
        "outbox = Outbox(pathlib.Path(sys.argv[1]), 10**6)\n"
        "for data in b'stored', b'on its way', b'unsent': outbox.put(data)\n"
        "outbox.write(); outbox.confirm(outbox.fetch()); outbox.fetch(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -9
    with closing(Outbox(path, 10**6)) as outbox:
        assert deliver(outbox) == [b"on its way", b"unsent"]
        assert outbox.backlog == 0


def test_at_its_limit_it_says_so_and_drops_only_what_a_server_has(path):
    with closing(Outbox(path, 55_000)) as outbox:
        fill(outbox, MESSAGES[:4])
        deliver(outbox)
        fill(outbox, MESSAGES[4:9])
        assert not outbox.is_full
        fill(outbox, MESSAGES[9:11])
        assert outbox.is_full
        assert deliver(outbox) == MESSAGES[4:11]
        assert not outbox.is_full


def test_on_a_full_disk_it_sends_from_memory_and_recovers(path):
    with closing(Outbox(path, 10**6)) as outbox:
        fill(outbox, MESSAGES[:2])
        outbox._db.execute("PRAGMA max_page_count = 1")
        fill(outbox, MESSAGES[2:5])
        assert ("full" in outbox.disk_fault, outbox.unwritten) == (True, 30_000)
        assert deliver(outbox) == MESSAGES[:5]
        fill(outbox, MESSAGES[5:12])
        outbox._db.execute("PRAGMA max_page_count = 100000")
        outbox.write()
        assert (outbox.disk_fault, outbox.unwritten) == ("", 0)
    with closing(Outbox(path, 10**6)) as outbox:
        assert deliver(outbox) == MESSAGES[5:12]


def test_after_a_loss_it_tells_what_is_left_and_sends_that_again(path):
    with closing(Outbox(path, 50_000)) as outbox:
        assert outbox.resend() is None
        for data in MESSAGES[:8]:
            fill(outbox, [data])
            deliver(outbox)
        assert "5 of the 8 messages are still on this robot; the oldest 3" in str(
            outbox.note_loss()
        )
    with closing(Outbox(path, 50_000)) as outbox:
        assert (outbox.last_stored, outbox.resend()) == ("", (8, 5))
        assert deliver(outbox) == MESSAGES[3:8]
        assert outbox.resend() is None


def test_a_second_agent_and_a_newer_file_are_refused(path):
    with closing(Outbox(path, 1)), pytest.raises(InputError, match="own `robot`"):
        Outbox(path, 1)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 9")
    with pytest.raises(InputError, match="Upgrade"):
        Outbox(path, 1)


def test_on_a_disk_that_is_really_full_stored_messages_give_way(tmp_path):
    program = (
        "import os, pathlib; from cogs_agent.uplink.outbox import Outbox\n"
        "outbox = Outbox(pathlib.Path('robot.sqlite'), 10**9)\n"
        "for _ in range(10): outbox.put(os.urandom(200_000)); outbox.write()\n"
        "for data in iter(outbox.fetch, None): outbox.confirm(data)\n"
        "os.system('cat /dev/zero > filler')\n"
        "for _ in range(5): outbox.put(os.urandom(200_000)); outbox.write(); outbox.write()\n"
        "assert (outbox.unwritten, outbox.backlog) == (0, 10**6), outbox.disk_fault"
    )
    small = "unshare", "--map-root-user", "--mount", "sh", "-c"
    small += 'mount -t tmpfs -o size=5m none "$0" && cd "$0" && exec "$@"', tmp_path
    if subprocess.run([*small, "true"]).returncode:
        pytest.skip("This needs mount namespaces")
    subprocess.run([*small, sys.executable, "-c", program], check=True)


def flip_digest(path):
    content = bytearray(path.read_bytes())
    content[content.index(digest_of(MESSAGES[1]).encode())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "lost"),
    [
        (lambda path: flip_bit(path, "contents", "data", "message = 2"), [1]),
        (lambda path: cut_blob(path, "contents", "data", "message = 2"), [1]),
        (flip_digest, [1]),
        (lambda path: cut_file(path, 100), [2]),
        (lambda path: cut_file(path, 4096), [2]),
        (lambda path: erase_root_page(path, "by_map"), []),
        (lambda path: erase_root_page(path, "contents"), [0, 1, 2]),
    ],
)
def test_damaged_messages_are_named_and_dropped_and_the_rest_is_sent(path, harm, lost):
    with closing(Outbox(path, 10**6)) as outbox:
        fill(outbox, MESSAGES[:3])
    harm(path)
    with closing(Outbox(path, 10**6)) as outbox:
        fill(outbox, MESSAGES[3:5])
        assert deliver(outbox) == [data for n, data in enumerate(MESSAGES[:5]) if n not in lost]
        assert [each for each in outbox.damaged if "structure" not in each] == [
            f"message {n + 1}" for n in lost
        ]
        assert (outbox.backlog, outbox.disk_fault) == (0, "")
    with closing(Outbox(path, 10**6)) as outbox:
        assert (deliver(outbox), outbox.damaged, outbox.backlog) == ([], [], 0)
