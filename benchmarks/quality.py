"""Plot quality against the time spent refining, for each effort."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot

from cogs_core.devices import set_up_device
from cogs_core.settings import Settings
from cogs_tools.evaluation import evaluate
from common import print_header, print_row
from replay import Replay

PLANS = {
    "100 steps": {"steps": 100},
    "fast": {"effort": "fast"},
    "800 steps": {"steps": 800},
    "normal": {"effort": "normal"},
    "best": {"effort": "best"},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--results", type=Path, default=Path("out/quality"))
    arguments, device = parser.parse_args(), set_up_device("auto")
    replay, points = Replay(arguments.set, arguments.results, device), []
    print_header("Refinement", "Time", "Keyframe PSNR", "Held-out PSNR", "Joint ATE")
    for name, plan in PLANS.items():
        result = replay.run(name, Settings(refinement=plan))
        seconds = json.loads((result / "report.json").read_text())["seconds"]["refine"]
        scores = evaluate(result, device)
        points.append((seconds, *(psnrs := (scores.keyframes.psnr, scores.held_out.psnr))))
        cells = (f"{each:.1f} dB" for each in psnrs)
        print_row(name, f"{seconds:.0f} s", *cells, f"{scores.trajectory.ate_cm:.2f} cm")

    times, *curves = zip(*points, strict=True)
    figure, axes = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
    for label, curve in zip(("Keyframes", "Held-out frames"), curves, strict=True):
        axes.semilogx(times, curve, "o-", label=label)
    for name, point in zip(PLANS, points, strict=True):
        axes.annotate(name, point[:2], (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="Seconds of refinement", ylabel="PSNR in dB", title=arguments.set.name)
    axes.margins(0.1, 0.15)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="lower right")
    figure.savefig(arguments.results / "quality.png", dpi=110)
