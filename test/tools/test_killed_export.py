"""An export that is killed leaves nothing that blocks its repeat."""

import subprocess
import sys
from pathlib import Path

import pytest

from cogs_core.errors import InputError
from cogs_server.export.folder import replacing
from command import cogs

EXAMPLE = Path(__file__).parents[1] / "server/stored/format-3"
COLMAP = ["export", EXAMPLE, "colmap"]
# It dies when it is about to move a file into place for the nth time.
KILLED = """
import itertools, os, pathlib, sys
from cogs_tools.cli import main

nth, moves, move = int(sys.argv.pop(1)), itertools.count(1), pathlib.Path.replace
pathlib.Path.replace = lambda *a: os.kill(os.getpid(), 9) if next(moves) == nth else move(*a)
main()
"""


def names(folder):
    return {each.relative_to(folder) for each in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "nth"), [(COLMAP, 1), (COLMAP, 2), (["render", EXAMPLE, "--keyframes"], 2)]
)
def test_it_is_repeated_and_leaves_nothing_behind(tmp_path, command, nth):
    killed, whole = ([*command, "--out", tmp_path / each] for each in ("killed", "whole"))
    assert subprocess.run([sys.executable, "-c", KILLED, str(nth), *killed]).returncode == -9
    assert (cogs(*killed), cogs(*whole)) == (None, None)
    assert names(tmp_path / "killed") == names(tmp_path / "whole")
    assert "already exists" in cogs(*killed)


def test_one_that_is_running_is_left_alone(tmp_path):
    with replacing(tmp_path, ["slow.ply"]) as staging:
        (staging / "slow.ply").write_text("slow")
        assert cogs("export", EXAMPLE, "ply", "--out", tmp_path / "other.ply") is None
        with pytest.raises(InputError, match="Another"), replacing(tmp_path, ["slow.ply"]):
            pass
    assert (tmp_path / "slow.ply").read_text() == "slow"
