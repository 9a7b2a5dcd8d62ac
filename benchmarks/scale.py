"""Cost for each keyframe as the fleet grows and the run lengthens.

FLEET's routes are cut into 16 robots, and all are mapped in fleets of 2, 4, 8 and 16, so that each
size covers the same frames. LONG's robots drive their routes once, and ten times back and forth.
Each keyframe gets five refinement steps.
"""

import argparse
import json
import resource
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.settings import Settings
from cogs_tools.recordings import open_recording
from cogs_tools.recordings.tables import read_image_list
from commands import run_measured
from common import print_header, print_row, robots_of

ROBOTS, LAPS, VISITS = 16, 10, 5


def rearranged(source, folder, numbers):
    """Write a recording that shows a source's frames in another order."""
    folder.mkdir()
    shutil.copy(source / "camera.yaml", folder)
    for index in "rgb.txt", "depth.txt":
        paths = read_image_list(source.absolute() / index)[1]
        lines = (f"{step / 30:.6f} {paths[number]}\n" for step, number in enumerate(numbers))
        (folder / index).write_text("".join(lines))
    return folder


def frames_of(source):
    return np.arange(len(read_image_list(source / "rgb.txt")[1]))


def laps_of(source, folder, laps):
    frames = frames_of(source)
    return rearranged(source, folder, np.concatenate([frames[:: (-1) ** i] for i in range(laps)]))


def map_once(sources, scratch):
    """Return keyframes, components, the seconds of agents, merge and refinement, and gigabytes."""
    out, config = scratch / "map", scratch / "steps.yaml"
    _, gigabytes = run_measured("run", *sources, "--out", out, "--overwrite", "--refine", "none")
    mapped = json.loads((out / "report.json").read_text())
    keyframes, components, seconds = (
        mapped["keyframes"],
        len(mapped["components"]),
        mapped["seconds"],
    )
    config.write_text(f"refinement: {{steps: {VISITS * keyframes // components}}}")
    gigabytes = max(gigabytes, run_measured("refine", out, "--config", config)[1])
    refining = json.loads((out / "report.json").read_text())["seconds"]["refine"]
    agents = seconds["track"] + seconds["submaps"]
    return keyframes, components, agents, seconds["merge"], refining, gigabytes


def measure(title, fleets, scratch):
    """Print the means over several fleets."""
    keyframes, components, *stages, gigabytes = np.mean(
        [map_once(f, scratch) for f in fleets], axis=0
    )
    each = (f"{1000 * stage / keyframes:.0f} ms" for stage in [*stages, sum(stages)])
    memory = f"{gigabytes:.1f} GB", f"{1000 * gigabytes / keyframes:.0f} MB"
    print_row(title, f"{keyframes:.0f}", f"{components:.2g}", *each, *memory)


def agent_memory(source):
    """Yield the resident megabytes of an agent after each lap."""
    recording, pages = open_recording(source), Path("/proc/self/statm")
    agent = Agent("robot", recording.lens, Settings(), set_up_device("cpu"))
    for number, frame in recording.frames():
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
        agent.outbox.clear()
        if (number + 1) % (len(recording) // LAPS) == 0:
            yield int(pages.read_text().split()[1]) * resource.getpagesize() // 10**6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleet", type=Path)
    parser.add_argument("long", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        scratch, routes = Path(temporary), robots_of(arguments.fleet)
        pieces = [
            rearranged(route, scratch / f"{route.name}-{index}", numbers)
            for route in routes
            for index, numbers in enumerate(np.array_split(frames_of(route), ROBOTS // len(routes)))
        ]
        print_header(
            "Run", "Keyframes", "Components", "Agents", "Merge", "Refine", "All", "Peak memory",
            "For each keyframe",
        )  # fmt: skip
        for size in 2, 4, 8, 16:
            measure(f"{size} robots", np.reshape(pieces, (-1, size)), scratch)
        for laps in 1, LAPS:
            drives = [
                laps_of(r, scratch / f"{r.name}x{laps}", laps) for r in robots_of(arguments.long)
            ]
            measure(f"{laps} x the length", [drives], scratch)
        print("\nAn agent's megabytes after each lap:", *agent_memory(drives[0]))
