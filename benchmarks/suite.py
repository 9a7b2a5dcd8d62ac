"""Map and score every set in a folder, real ones first, beside the saved baseline.

It exits with 1 if a set got worse. Run it before and after every change to an algorithm.
"""

import argparse
import importlib
import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import yaml

from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.settings import Refinement, Settings, Submaps
from cogs_server.export.folder import STORE
from cogs_server.map.components import numbered_components, trajectory_of
from cogs_server.map.store import Store
from cogs_tools.evaluation import evaluate
from cogs_tools.evaluation.trajectories import joint_error, truth_at
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.run import run
from common import print_header, print_row, robots_of

BASELINE = Path(__file__).with_name("baseline.json")
RENDERED = "house-pair", "house-pair-d455", "house-four-d455", "office"
# Poses do not depend on Gaussians until refinement, so the quick form makes next to none.
QUICK = Settings(
    submaps=Submaps(seed_spacing=32, steps_per_keyframe=0), refinement=Refinement(mode="none")
)
COLUMNS = {
    "components": ("Components", "{:d}"),
    "tracked": ("Tracked", "{:.1%}"),
    "ate_cm": ("Joint ATE, cm", "{:.3f}"),
    "keyframes": ("Keyframes", "{:d}"),
    "psnr": ("Keyframe PSNR, dB", "{:.1f}"),
    "held_out_psnr": ("Held-out PSNR, dB", "{:.1f}"),
    "radio_kb_s": ("Radio, kB/s", "{:.0f}"),
    "seconds": ("Time, s", "{:.0f}"),
    "gigabytes": ("Memory, GB", "{:.1f}"),
}
# The margins are what a harmless change, such as one keyframe elsewhere, moves each figure by.
IS_WORSE = {
    "components": lambda new, old: new > old,
    "tracked": lambda new, old: new < old - 0.005,
    "ate_cm": lambda new, old: new > 1.15 * old + 0.02,
    "psnr": lambda new, old: new < old - 0.3,
    "held_out_psnr": lambda new, old: new < old - 0.3,
    "radio_kb_s": lambda new, old: new > 1.15 * old,
}


def find_sets(data):
    """Return the folders that hold several robots' recordings. Unknown ones count as real."""
    sets = [each for each in sorted(data.iterdir()) if len(robots_of(each)) > 1]
    return sorted(sets, key=lambda each: RENDERED.index(each.name) if each.name in RENDERED else -1)


def measure(folder, out, quick, overrides):
    """Return a set's figures. It needs a process of its own, for the memory and the overrides."""
    for override in overrides:
        apply_override(override)
    start, settings = time.perf_counter(), QUICK if quick else Settings()
    report = run(robots_of(folder), out, settings, holdout=10, overwrite=True)
    figures = {
        "seconds": time.perf_counter() - start,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "components": len(report.components),
        "keyframes": report.keyframes,
        **score_poses(folder, out, sum(report.frames.values())),
    }
    if quick:
        return figures
    scores = evaluate(out, set_up_device(settings.device))
    rates = [sent / duration(out, robot) for robot, sent in report.bytes_sent.items()]
    return figures | {
        "psnr": scores.keyframes.psnr,
        "held_out_psnr": scores.held_out.psnr,
        "radio_kb_s": max(rates) / 1000,
    }


def apply_override(override):
    path, value = override.split("=")
    module, name = path.rsplit(".", 1)
    module = importlib.import_module(module)
    getattr(module, name)  # a misspelt name must not pass for a threshold that does nothing
    setattr(module, name, yaml.safe_load(value))


def score_poses(folder, out, frames):
    """Score the main component as `cogs eval` does, without rendering."""
    with closing(Store(out / STORE)) as store:
        component, tracks = numbered_components(store)[0]
    figures = {"tracked": sum(len(track.stamps) for track in tracks) / frames}
    estimated, true = [], []
    for robot in component.robots:
        if not (file := folder / robot / "groundtruth.txt").exists():
            return figures
        stamps, path = trajectory_of(robot, tracks)
        truth, known = truth_at(stamps, *read_trajectory(file))
        estimated.append(path[known])
        true.append(truth[known])
    return figures | {"ate_cm": joint_error(np.concatenate(estimated), np.concatenate(true)).ate_cm}


def duration(out, robot):
    return np.ptp(np.loadtxt(out / "states" / f"{robot}.txt", usecols=0))


def compare(figures, baseline):
    """Return a table cell for each figure, and whether any is worse than its baseline."""
    cells, worse = [], False
    for key, (_, form) in COLUMNS.items():
        cell = form.format(figures[key]) if key in figures else "-"
        if key in figures and key in baseline:
            cell += f" ({form.format(baseline[key])})"
            if key in IS_WORSE and IS_WORSE[key](figures[key], baseline[key]):
                cell, worse = f"**{cell}**", True
        cells.append(cell)
    return cells, worse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of sets, each with a folder per robot")
    parser.add_argument("sets", nargs="*", help="names of the sets to run; by default all")
    parser.add_argument("--quick", action="store_true", help="track and merge only")
    parser.add_argument("--save", action="store_true", help="make these figures the baseline")
    parser.add_argument("--baseline", type=Path, default=BASELINE)
    parser.add_argument("--results", type=Path, default=Path("out/suite"))
    parser.add_argument(
        "--override", action="append", default=[], metavar="MODULE.NAME=VALUE",
        help="change a constant, to see what a threshold is worth; VALUE is YAML, such as .inf",
    )  # fmt: skip
    options = parser.parse_args()
    sets = [s for s in find_sets(options.data) if not options.sets or s.name in options.sets]
    if len(sets) < max(len(set(options.sets)), 1):
        parser.error(f"the sets in {options.data} are {[s.name for s in find_sets(options.data)]}")
    saved = json.loads(options.baseline.read_text()) if options.baseline.exists() else {}
    baselines, worse = saved.setdefault("quick" if options.quick else "full", {}), []
    print_header("Set", *(title for title, _ in COLUMNS.values()))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for folder in sets:
            out = options.results / folder.name
            job = pool.submit(measure, folder, out, options.quick, options.override)
            try:
                figures = job.result()
            except InputError as error:
                print_row(folder.name, f"**Refused:** {error}")
                worse.append(folder.name)
                continue
            cells, is_worse = compare(figures, baselines.get(folder.name, {}))
            print_row(folder.name, *cells)
            worse += [folder.name] * is_worse
            if options.save:
                baselines[folder.name] = {key: round(x, 4) for key, x in figures.items()}
                options.baseline.write_text(json.dumps(saved, indent=1) + "\n")
    if worse and not options.save:
        sys.exit(f"Worse than the baseline: {', '.join(worse)}")


if __name__ == "__main__":
    main()
