import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from plyfile import PlyData

import simulated
from cogs_core.optimisation.compute import back_end_for
from cogs_tools.recordings.tables import read_trajectory
from command import cogs
from simulated import CAMERA, FRAMES


def scores(result, capsys, *options):
    capsys.readouterr()
    assert cogs("eval", result, "--json", *options) is None
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def source(sources, tmp_path):
    return shutil.copytree(sources / "elsewhere", tmp_path / "robot")


def test_a_run_writes_what_the_contract_names(result):
    report = json.loads((result / "report.json").read_text())
    assert (report["components"], report["segments"]) == ([["a", "b é"]], 2)
    assert report["gaussians"] == PlyData.read(result / "map.ply")["vertex"].count
    assert (
        min(report["bytes_sent"]["a"], report["bytes_sent"]["b é"], report["seconds"]["refine"]) > 0
    )
    for robot in "a", "b é":
        stamps, path = read_trajectory(result / f"trajectories/{robot}.txt")
        np.testing.assert_allclose(stamps, np.arange(FRAMES) / 30, atol=1e-6)
        stamps, keyframes = read_trajectory(result / f"keyframes/{robot}.txt")
        numbers = np.rint(stamps * 30).astype(int)
        np.testing.assert_allclose(keyframes, path[numbers], atol=1e-6)
        assert ((numbers + 1) % 10).all()


def test_the_result_is_accurate_and_sharp(result, capsys):
    found = scores(result, capsys)
    assert (found["components"], found["tracked"], found["held_out"]["images"]) == (1, 1, 10)
    assert found["trajectory"]["ate_cm"] < 0.2
    assert found["keyframes"]["psnr"] > 29
    assert found["held_out"]["psnr"] > 26
    assert found["keyframes"]["depth_l1_cm"] < 3


def test_the_store_alone_is_enough_to_render(result, sources, tmp_path):
    shutil.copy(result / "map.sqlite", tmp_path)
    assert cogs("render", tmp_path, "--out", tmp_path / "every", "--every", 25) is None
    assert sorted(p.name for p in (tmp_path / "every/a").iterdir()) == [
        "0.800000.png",
        "1.633333.png",
    ]
    assert cogs("render", tmp_path, "--out", tmp_path / "keys", "--keyframes") is None
    pictures = list((tmp_path / "keys/a").iterdir())
    assert len(pictures) == len(read_trajectory(result / "keyframes/a.txt")[0])
    for path in pictures:
        assert cv2.PSNR(cv2.imread(path), cv2.imread(sources / f"a/rgb/{path.stem}.jpg")) > 26
    assert "--overwrite" in cogs("render", tmp_path, "--out", tmp_path / "keys", "--keyframes")


def test_the_ply_read_as_viewers_read_it_shows_the_room(result, sources):
    vertex = PlyData.read(result / "map.ply")["vertex"]
    names = "x y z scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 opacity f_dc_0 f_dc_1 f_dc_2"
    table = torch.from_numpy(np.column_stack([vertex[name] for name in names.split()]))
    table[:, 11:] = 0.5 + 0.28209479 * table[:, 11:]
    pose = torch.from_numpy(read_trajectory(result / "trajectories/b é.txt")[1][30])
    anchors = torch.zeros(len(table), dtype=torch.int32)
    image = back_end_for(table.device).render(table, anchors, pose.inverse()[None], CAMERA)
    picture = (255 * image.color.permute(1, 2, 0)).clamp(0, 255).byte().contiguous().numpy()
    assert cv2.PSNR(picture, simulated.frames(1)[30].color) > 25


def test_a_result_is_replaced_only_when_asked(source, tmp_path):
    command = "run", source, "--out", tmp_path / "out", "--refine", "none"
    assert cogs(*command) is None
    (tmp_path / "out/notes.txt").write_text("mine")
    before = (tmp_path / "out/map.sqlite").read_bytes()
    assert "--overwrite" in cogs(*command)
    assert "does not exist" in cogs(*command, tmp_path / "typo", "--overwrite")
    assert (tmp_path / "out/map.sqlite").read_bytes() == before
    assert cogs(*command, "--overwrite") is None
    assert (tmp_path / "out/map.sqlite").read_bytes() != before
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


def test_a_run_that_fails_keeps_the_result_it_was_to_replace(source, tmp_path):
    command = "run", source, "--out", tmp_path / "out", "--refine", "none", "--overwrite"
    assert cogs(*command) is None
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    for image in sorted((source / "rgb").iterdir())[10:]:
        image.unlink()
    assert "Restore it" in cogs(*command)
    assert {p: p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file()} == before


def test_a_robot_that_cannot_be_joined_is_mapped_apart(sources, tmp_path, caplog, capsys):
    both = sources / "elsewhere", sources / "a"
    assert cogs("run", *both, "--out", tmp_path, "--refine", "none") is None
    assert json.loads((tmp_path / "report.json").read_text())["components"] == [
        ["a"],
        ["elsewhere"],
    ]
    assert "could not be joined" in caplog.text
    assert not (tmp_path / "trajectories/elsewhere.txt").exists()
    assert len(read_trajectory(tmp_path / "components/1/trajectories/elsewhere.txt")[0]) == 20
    assert (tmp_path / "components/1/map.ply").exists()
    assert scores(tmp_path, capsys)["tracked"] == pytest.approx(FRAMES / (FRAMES + 20))


def test_mapping_needs_no_ground_truth_and_skips_a_damaged_frame(source, tmp_path, caplog, capsys):
    (source / "groundtruth.txt").unlink()
    (source / "depth/0.100000.png").write_bytes(b"")
    assert cogs("run", source, "--out", tmp_path / "out", "--refine", "none") is None
    assert "skipped 1 damaged" in caplog.text
    found = scores(tmp_path / "out", capsys)
    assert (found["trajectory"], found["tracked"]) == (None, 19 / 20)


def rewrite_depth(source, change):
    for path in (source / "depth").iterdir():
        cv2.imwrite(path, change(cv2.imread(path, cv2.IMREAD_UNCHANGED)))


FAULTS = {
    "does not exist": shutil.rmtree,
    "camera.yaml: No such file": lambda source: (source / "camera.yaml").unlink(),
    "image_height: Field required": lambda s: (s / "camera.yaml").write_text("image_width: 5"),
    "camera.yaml: while parsing": lambda source: (source / "camera.yaml").write_text("a: [1"),
    "rgb.txt is empty": lambda source: (source / "rgb.txt").write_text("# nothing"),
    "depth.txt, line 1": lambda source: (source / "depth.txt").write_text("noon depth/1.png"),
    "share one clock": lambda source: (source / "depth.txt").write_text("99 depth/0.000000.png"),
    "not 16-bit": lambda source: rewrite_depth(source, lambda depth: depth.astype(np.uint8)),
    "cannot be aligned": lambda source: rewrite_depth(source, lambda depth: depth[:, :180]),
    "unit is in doubt": lambda source: rewrite_depth(source, lambda depth: depth // 10),
    "enough depth": lambda source: rewrite_depth(source, lambda depth: 0 * depth),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_bad_input_gets_one_line_and_leaves_no_result(source, tmp_path, cause):
    FAULTS[cause](source)
    message = cogs("run", source, "--out", tmp_path / "out")
    assert cause in message
    assert "\n" not in message
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tracking: {max_dept: 3}", "tracking.max_dept"),
        ("tracking: {min_depth: 5, max_depth: 3}", "min_depth"),
        ("loops: {model: /no/such/folder}", "loops.model"),
    ],
)
def test_a_bad_setting_is_named(source, tmp_path, text, cause):
    (tmp_path / "my.yaml").write_text(text)
    assert cause in cogs("run", source, "--out", tmp_path / "out", "--config", tmp_path / "my.yaml")


def test_a_folder_without_a_result_is_refused(tmp_path):
    assert "cogs run" in cogs("eval", tmp_path)
    assert "cogs run" in cogs("render", tmp_path, "--out", tmp_path, "--keyframes")
    assert "either" in cogs("render", tmp_path, "--out", tmp_path)


def test_each_robot_is_scored_alone_and_as_magic_slam_would(result, capsys):
    ours, theirs = scores(result, capsys), scores(result, capsys, "--protocol", "magic-slam")
    assert [each["frames"] for each in ours["robots"].values()] == [FRAMES, FRAMES]
    assert min(each["ate_cm"] for each in ours["robots"].values()) < ours["trajectory"]["ate_cm"]
    assert theirs["trajectory"]["frames"] == theirs["keyframes"]["images"] < FRAMES
    assert theirs["keyframes"]["ssim"] > ours["keyframes"]["ssim"]
    assert theirs["keyframes"]["psnr"] == pytest.approx(ours["keyframes"]["psnr"], abs=0.5)


def test_a_selection_is_remembered_for_scoring(sources, tmp_path, capsys):
    options = "--frames", "4:34", "--stride", 2, "--downscale", 1.5, "--refine", "none"
    assert cogs("run", sources / "a", "--out", tmp_path, *options) is None
    stamps = read_trajectory(tmp_path / "trajectories/a.txt")[0]
    np.testing.assert_allclose(stamps, np.arange(4, 34, 2) / 30, atol=1e-6)
    found = scores(tmp_path, capsys)
    assert found["tracked"] == 1
    assert found["trajectory"]["ate_cm"] < 0.5
    assert found["keyframes"]["psnr"] > 20
    assert "no range" in cogs("run", sources / "a", "--out", tmp_path, "--frames", "4-9")
    assert "gives no frame" in cogs(
        "run", sources / "a", "--out", tmp_path / "x", "--frames", "99:"
    )


def test_inspect_shows_what_was_found_and_what_is_amiss(source, capsys):
    (source / "rgb/0.100000.jpg").write_bytes(b"no picture")
    assert cogs("inspect", source) is None
    shown = capsys.readouterr().out
    for fact in "TUM RGB-D", "240x180", "20 over 0.6 s, at 30.0 Hz", "100% of", "1 damaged":
        assert fact in shown
    assert cogs("inspect", source, "--depth-scale", 500) is None
    assert "If that is wrong" in capsys.readouterr().out


def test_the_doctor_gives_a_fix_for_what_is_missing(tmp_path, capsys, monkeypatch):
    for name in "rmem_max", "wmem_max":
        (tmp_path / name).write_text("212992")
    monkeypatch.setattr(import_module("cogs_tools.cli.doctor"), "_SOCKET_LIMITS", tmp_path)
    assert cogs("doctor") is None
    shown = capsys.readouterr().out
    assert all(subject in shown for subject in ("GPU", "gsplat", "ROS 2", "sudo sysctl -w"))
    (tmp_path / "my.yaml").write_text("loops: {model: /no/such/folder}")
    assert cogs("doctor", "--config", tmp_path / "my.yaml") == 1
    assert "loops.model" in capsys.readouterr().out


def test_help_imports_nothing_heavy():
    code = "import sys, cogs_tools.cli; print({'torch', 'numpy', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_installed_demo_maps_scores_and_pictures_the_room(tmp_path):
    command = [Path(sys.executable).with_name("cogs"), "demo", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = dict(line.split("  ", 1) for line in done.stdout.splitlines() if "  " in line)
    assert int(lines["Components"]) == 1
    assert float(lines["Joint ATE"].split()[0]) < 0.2
    assert "Device: " in done.stderr
    assert cv2.imread(tmp_path / "map.png").std() > 20
