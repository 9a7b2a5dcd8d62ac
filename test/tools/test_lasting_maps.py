"""Runs that are interrupted, extended and refined further."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cogs_server.export import folder
from cogs_server.server import Server
from cogs_tools.api import InputError, Session, load
from cogs_tools.recordings.tables import read_trajectory
from command import cogs
from simulated import FRAMES

BIN = Path(sys.executable).parent


def scores(result, capsys):
    capsys.readouterr()
    assert cogs("eval", result, "--json") is None
    return json.loads(capsys.readouterr().out)


def report(result):
    return json.loads((result / "report.json").read_text())


def interrupt(monkeypatch, owner, name, after):
    """Press Ctrl-C during a later call."""
    original, calls = getattr(owner, name), iter(range(after))

    def interrupted(*arguments, **options):
        if next(calls, None) is None:
            monkeypatch.setattr(owner, name, original)
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def test_a_run_is_resumed_wherever_it_stopped(sources, result, tmp_path, monkeypatch, capsys):
    command = "run", sources / "a", sources / "b é", "--out", tmp_path, "--effort", "fast"
    command += "--holdout", 10
    monkeypatch.setattr("cogs_tools.staging._COMMIT_PERIOD", 0)
    monkeypatch.setattr("cogs_tools.staging._COMMIT_SHARE", 0.5)
    interrupt(monkeypatch, Session, "feed", FRAMES + 35)
    assert cogs(*command)
    assert "--resume" in capsys.readouterr().err
    assert "--resume" in cogs(*command)
    assert "other holdout" in cogs(*command, "--resume", "--holdout", 5)
    assert "not tracked a, b é" in cogs("refine", tmp_path)
    for owner, name, after in (Server, "refine", 200), (Path, "replace", 3):
        interrupt(monkeypatch, owner, name, after)
        assert cogs(*command, "--resume")
        assert not (tmp_path / "map.sqlite").exists()
    monkeypatch.setattr(
        Server, "refine", lambda server: server.steps_left and pytest.fail("Redone")
    )
    assert cogs(*command, "--resume") is None

    for key in "components", "segments", "keyframes", "frames", "tracked", "bytes_sent":
        assert report(tmp_path)[key] == report(result)[key]
    found, clean = scores(tmp_path, capsys), scores(result, capsys)
    assert found["held_out"]["psnr"] == pytest.approx(clean["held_out"]["psnr"], abs=0.4)
    assert not list(tmp_path.glob(".*"))


def test_a_killed_run_is_resumed(sources, tmp_path):
    command = "run", sources / "a", "--out", tmp_path, "--refine", "none"
    with subprocess.Popen([BIN / "cogs", *map(str, command), "--refine", "pd"]) as process:
        store = tmp_path / ".draft/map.sqlite"
        while process.poll() is None and not (store.exists() and store.stat().st_size > 2e5):
            time.sleep(0.01)
        assert "Another Co-GS process" in cogs(*command, "--resume")
        process.kill()
    assert cogs(*command, "--resume") is None
    assert (report(tmp_path)["tracked"], report(tmp_path)["segments"]) == ({"a": FRAMES}, 1)


def test_a_map_is_extended_on_another_day(sources, tmp_path, capsys):
    options = "--effort", "fast", "--holdout", 10
    assert cogs("run", sources / "a", "--out", tmp_path / "monday", *options) is None
    before, start = (tmp_path / "monday/map.sqlite").read_bytes(), load(tmp_path / "monday")
    extend = "--extend", tmp_path / "monday", *options
    assert cogs("run", sources / "b é", "--out", tmp_path / "tuesday", *extend) is None
    assert (tmp_path / "monday/map.sqlite").read_bytes() == before
    found = scores(tmp_path / "tuesday", capsys)
    assert (found["components"], found["tracked"]) == (1, 1)
    assert (found["trajectory"]["ate_cm"] < 0.2, found["held_out"]["psnr"] > 26) == (True, True)
    moved = load(tmp_path / "tuesday").trajectory("a")[1] - start.trajectory("a")[1]
    assert abs(moved).max() < 0.01

    assert cogs("run", sources / "a", "--frames", "30:", "--downscale", 1.5, *extend) is None
    assert (
        cogs("run", sources / "a", "--frames", "30:", "--downscale", 1.5, *extend, "--resume")
        is None
    )
    assert report(tmp_path / "monday")["components"] == [["a", "a-2"]]
    assert scores(tmp_path / "monday", capsys)["tracked"] == 1


def test_an_extended_map_keeps_its_components_numbers_and_frames(sources, tmp_path, capsys):
    (config := tmp_path / "my.yaml").write_text("refinement: {steps: 20}")
    out = tmp_path / "map"

    def add(source, frames, *options):
        options += "--frames", frames, "--config", config
        assert cogs("run", sources / source, *options) is None
        return report(out)["components"]

    def assert_in_place():
        for number, (robot, before) in enumerate(started.items()):
            top = out / "components" / str(number) if number else out
            written = read_trajectory(top / f"trajectories/{robot}.txt")[1]
            np.testing.assert_allclose(written, before, atol=0.005)
            loaded = load(out, component=number).trajectory(robot)[1]
            np.testing.assert_allclose(loaded, written, atol=1e-6)

    add("elsewhere", ":3", "--out", out)
    started = {"elsewhere": load(out).trajectory("elsewhere")[1]}
    assert add("a", "8:14", "--extend", out) == [["elsewhere"], ["a"]]
    started["a"] = load(out, component=1).trajectory("a")[1]
    assert add("b é", "8:20", "--extend", out) == [["elsewhere"], ["a"], ["b é"]]
    sizes = [len(load(out, component=number).keyframes) for number in range(3)]
    assert sizes[0] < sizes[1] < sizes[2]
    assert_in_place()
    assert cogs("refine", out, "--config", config) is None
    assert_in_place()
    assert list(scores(out, capsys)["robots"]) == ["elsewhere"]


def test_extending_needs_a_result_and_overwrites_no_other(sources, result, tmp_path):
    assert "cogs run" in cogs("run", sources / "a", "--extend", tmp_path / "typo")
    assert "cogs run" in cogs("refine", tmp_path / "typo")
    assert not list(tmp_path.iterdir())
    assert "already exists" in cogs("run", sources / "a", "--extend", tmp_path, "--out", result)
    assert "--out" in cogs("run", sources / "a")


def test_refining_further_needs_the_store_alone_and_two_workers_do_as_well(
    result, tmp_path, capsys, monkeypatch
):
    (tmp_path / "my.yaml").write_text("refinement: {steps: 300}\nloops: {model: /not/here}")
    alone, group = tmp_path / "alone", tmp_path / "group"
    for each in alone, group:
        each.mkdir()
        shutil.copy(result / "map.sqlite", each)
    assert cogs("refine", alone, "--config", tmp_path / "my.yaml") is None
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    workers = BIN / "torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d"
    workers += "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "cogs_tools"
    subprocess.run([*workers, "refine", group, "--config", tmp_path / "my.yaml"], check=True)
    before, one, two = (scores(each, capsys) for each in (result, alone, group))
    assert one["keyframes"]["psnr"] > before["keyframes"]["psnr"] + 0.5
    assert two["keyframes"]["psnr"] == pytest.approx(one["keyframes"]["psnr"], abs=0.3)
    assert two["trajectory"]["ate_cm"] < 1.2 * one["trajectory"]["ate_cm"]


def test_a_folder_has_one_writer(tmp_path):
    with folder.occupying(tmp_path), pytest.raises(InputError, match="Another"):
        folder.occupying(tmp_path).__enter__()
