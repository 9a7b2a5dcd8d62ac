"""The paper's experiments: each kind of refinement, from clean loops and from noisy ones.

It prints the tables, and draws the plot and the crops into the results folder.
"""

import json
from contextlib import closing
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import uniform_filter

from cogs_core.devices import set_up_device
from cogs_core.settings import Graph, Refinement, Settings
from cogs_server.export.folder import STORE
from cogs_server.map.store import Store
from cogs_tools.evaluation import evaluate
from cogs_tools.render import plan_shots
from common import parser_of_sets, print_header, print_row
from replay import HOLDOUT, Replay

MODES = "none", "map-only", "world", "pd"
NOISES = [(0, 0), (10, 5), (20, 10)]  # centimetres and degrees on each loop
SHOWN = 10, 5  # the noise whose renders are compared
CROP = 120, 160  # pixels


def run_all(replay, effort, noises):
    """Return the result folder and the scores of each (noise, adjusted, mode)."""
    results = {}
    for centimetres, degrees in noises:
        loops = replay.noisy_loops(centimetres / 100, degrees)
        for adjusted in False, True:
            row = []
            for mode in MODES:
                refinement = Refinement(mode=mode, effort=effort)
                settings = Settings(graph=Graph(adjust_keyframes=adjusted), refinement=refinement)
                result = replay.run(f"{centimetres}-{adjusted}-{mode}", settings, loops)
                row.append(scores := evaluate(result, device))
                results[(centimetres, degrees), adjusted, mode] = result, scores
            print_row(f"{centimetres} cm, {degrees}°", "on" if adjusted else "off", *map(cell, row))
    return results


def cell(scores):
    images = scores.keyframes
    split = " (split)" if scores.components > 1 else ""
    return f"{scores.trajectory.ate_cm:.2f} / {images.psnr:.1f} / {images.depth_l1_cm:.2f}{split}"


def plot(results, noises, path):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for adjusted, style in (False, "--"), (True, "-"):
        for mode, color in zip(MODES[1:], ("C7", "C1", "C0"), strict=True):
            scores = [results[noise, adjusted, mode][1] for noise in noises]
            label = f"{mode}, {'keyframes adjusted' if adjusted else 'rigid submaps'}"
            line = {"color": color, "linestyle": style, "marker": "o", "label": label}
            axes[0].semilogy([each.trajectory.ate_cm for each in scores], **line)
            axes[1].plot([each.keyframes.psnr for each in scores], **line)
    for axis, title in zip(axes, ("Joint ATE (cm)", "Keyframe PSNR (dB)"), strict=True):
        axis.set_xticks(range(len(noises)), [f"{cm} cm, {degrees}°" for cm, degrees in noises])
        axis.set(title=title, xlabel="Noise on each loop between robots")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(path, dpi=110)


def crops(replay, results, path):
    """Show the two held-out spots where the rigid merge is worst, beside the others."""
    panels = {f"{mode}, rigid submaps": (SHOWN, False, mode) for mode in MODES[1:]}
    panels["pd, keyframes adjusted"] = SHOWN, True, "pd"
    shots = {}
    for title, key in panels.items():
        with closing(Store(results[key][0] / STORE)) as store:
            shots[title] = plan_shots(store, 3 * HOLDOUT, device)
    worst = {}
    for index, shot in enumerate(next(iter(shots.values()))):
        photo = next(replay.recordings[shot.robot].frames_at([shot.stamp])).color
        error = uniform_filter(
            abs(shot.take()[0] - photo.astype(float)).mean(axis=2), CROP, mode="constant"
        )
        centre = np.unravel_index(error.argmax(), error.shape)
        corner = np.clip(
            np.subtract(centre, np.array(CROP) // 2), 0, np.subtract(error.shape, CROP)
        )
        if error.max() > worst.get(shot.robot, [0])[0]:
            worst[shot.robot] = error.max(), index, photo, corner
    figure, rows = plt.subplots(len(worst), 5, figsize=(11, 1.8 * len(worst)), layout="constrained")
    for row, (_, index, photo, (top, left)) in zip(rows, worst.values(), strict=True):
        images = {title: each[index].take()[0] for title, each in shots.items()}
        for axis, (title, image) in zip(row, (images | {"photograph": photo}).items(), strict=True):
            axis.imshow(image[top : top + CROP[0], left : left + CROP[1]])
            axis.set_title(title if axis in rows[0] else "", fontsize=10)
            axis.set_axis_off()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = parser_of_sets(__doc__)
    parser.add_argument("--results", type=Path, default=Path("out/ablation"))
    parser.add_argument("--effort", default="fast")
    parser.add_argument("--noises", type=json.loads, default=NOISES, help="such as [[0,0],[10,5]]")
    arguments, device = parser.parse_args(), set_up_device("auto")
    noises = [tuple(noise) for noise in arguments.noises]
    for folder in arguments.sets:
        replay = Replay(folder, out := arguments.results / folder.name, device)
        print(f"\n{folder.name}: joint ATE in cm / keyframe PSNR in dB / depth L1 in cm\n")
        print_header("Noise", "Keyframe adjustment", *(f"`{mode}`" for mode in MODES))
        results = run_all(replay, arguments.effort, noises)
        settings = Settings(refinement=Refinement(effort=arguments.effort))
        falsified = evaluate(replay.run("false", settings, replay.false_loops(1 / 3)), device)
        print_row("A third of the loops false", "on", "", "", "", cell(falsified))
        plot(results, noises, out / "ablation.png")
        if SHOWN in noises:
            crops(replay, results, out / "double-surface.jpg")
