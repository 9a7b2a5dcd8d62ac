"""The `cogs` command. Each subcommand imports its work late, so that help is quick."""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from typer import Argument, Option

from cogs_core.errors import InputError, reporting
from cogs_core.settings import Device, validate
from cogs_tools.cli.arguments import (
    Calibration,
    Component,
    Config,
    DepthScale,
    DeviceOption,
    Downscale,
    EffortOption,
    Frames,
    Mask,
    Out,
    Overwrite,
    Refine,
    Result,
    Robot,
    Source,
    Sources,
    Stride,
    Topic,
    selection_of,
    settings_of,
)
from cogs_tools.options import ExportOptions, Format, Protocol

if TYPE_CHECKING:
    import torch

    from cogs_server.export.report import Report

_AgentOnly = Annotated[
    bool, Option("--agent", help="This machine runs only an agent, which needs no model.")
]

app = typer.Typer(
    help="Co-GS SLAM: robots' RGB-D recordings in, one Gaussian map out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    sources: Sources,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The result folder. [default: that of --extend]")
    ] = None,
    extend: Annotated[
        Path | None, Option(metavar="DIR", help="Add the recordings to this earlier result.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on if it was interrupted.")] = False,
    config: Config = None,
    device: DeviceOption = None,
    refine: Refine = None,
    effort: EffortOption = None,
    holdout: Annotated[
        int | None, Option(metavar="N", min=2, help="Keep every Nth frame from being a keyframe.")
    ] = None,
    frames: Frames = ":",
    stride: Stride = 1,
    downscale: Downscale = 1,
    calibration: Calibration = None,
    mask: Mask = None,
    depth_scale: DepthScale = None,
    color_topic: Topic = None,
    depth_topic: Topic = None,
    overwrite: Overwrite = False,
) -> None:
    """Map the recordings of one or more robots."""
    if (out := out or extend) is None:
        raise InputError("Say where the map goes: pass --out DIR, or --extend DIR.")
    settings = settings_of(config, device, refine, effort)
    selection = selection_of(
        frames, stride=stride, downscale=downscale, depth_scale=depth_scale,
        calibration=calibration, mask=mask, color_topic=color_topic, depth_topic=depth_topic,
    )  # fmt: skip
    from cogs_tools.run import run

    with _resumable(out, "Repeat the command with --resume"):
        _tell(run(sources, out, settings, holdout, overwrite, selection, extend, resume), out)


@app.command("refine")
def refine_result(
    result: Result,
    config: Config = None,
    device: DeviceOption = None,
    refine: Refine = None,
    effort: EffortOption = None,
) -> None:
    """Finish a result's refinement, or take it further. It needs no recordings."""
    settings = settings_of(config, device, refine, effort)
    from cogs_tools import refine as refining

    with _resumable(result, "Repeat the command"):
        _tell(refining.refine(result, settings), result)


@app.command()
def inspect(
    sources: Sources,
    thorough: Annotated[bool, Option("--all", help="Decode every frame, not 30.")] = False,
    frames: Frames = ":",
    stride: Stride = 1,
    downscale: Downscale = 1,
    calibration: Calibration = None,
    mask: Mask = None,
    depth_scale: DepthScale = None,
    color_topic: Topic = None,
    depth_topic: Topic = None,
) -> None:
    """Show what a recording holds, and what is amiss."""
    selection = selection_of(
        frames, stride=stride, downscale=downscale, depth_scale=depth_scale,
        calibration=calibration, mask=mask, color_topic=color_topic, depth_topic=depth_topic,
    )  # fmt: skip
    from cogs_tools.cli.inspection import inspect

    for paragraph in inspect(sources, selection, thorough):
        print(paragraph, end="\n\n", flush=True)


@app.command()
def view(
    result: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A result folder of `cogs run`.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Follow this ROS domain's server.")] = False,
    component: Component = 0,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="If it is taken, the next is.")] = 8080,
    browser: Annotated[bool, Option(help="Open it in the default browser.")] = True,
) -> None:
    """Show a result, or a running server's map, in a browser."""
    if live == (result is not None):
        raise InputError("Give either a result folder, or --live for a running server.")
    from cogs_tools.viewer import view, view_live

    if result is None:
        view_live(component, host, port, browser)
    else:
        view(result, component, host, port, browser)


@app.command()
def export(
    result: Result,
    form: Annotated[Format, Argument(metavar="FORMAT", help=", ".join(get_args(Format)))],
    out: Annotated[Path, Option(metavar="PATH", help="The file; for colmap, the folder.")],
    resolution: Annotated[
        float | None, Option(help="Metres across a point, voxel or cell.")
    ] = None,
    min_height: Annotated[float, Option(help="Lower things are no obstacles.")] = 0.1,
    max_height: Annotated[float, Option(help="Nor are higher ones.")] = 1.5,
    seconds: Annotated[float, Option(help="The video's length.")] = 10,
    component: Component = 0,
    device: DeviceOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the map for other programs."""
    given = {"resolution": resolution, "min_height": min_height, "max_height": max_height}
    options = validate(given | {"seconds": seconds}, ExportOptions, "the options", "See --help.")
    from cogs_tools.export import export
    from cogs_tools.maps import Map

    map_ = Map(result, _start(device if form == "video" else "cpu"), component)
    export(map_, form, out, options, overwrite)
    print(f"Wrote {out}")


@app.command()
def render(
    result: Result,
    out: Annotated[Path, Option(metavar="FOLDER", help="Gets <robot>/<stamp>.png.")],
    keyframes: Annotated[bool, Option("--keyframes", help="Render the keyframes.")] = False,
    every: Annotated[int | None, Option(metavar="N", min=1, help="Render every Nth frame.")] = None,
    device: DeviceOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Render the map at the robots' estimated poses."""
    if keyframes == (every is not None):
        raise InputError("Say what to render: pass either --keyframes or --every N.")
    from cogs_tools.render import render_result

    print(f"Rendered {render_result(result, out, every, _start(device), overwrite)} images: {out}")


@app.command("eval")
def evaluate(
    result: Result,
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SOURCE...]", help="The recordings, if they have moved or were played."),
    ] = None,
    protocol: Annotated[Protocol, Option(help="Whose definitions to follow.")] = "cogs",
    novel_views: Annotated[
        Path | None,
        Option(metavar="SOURCE", help="A recording with true poses that was not mapped."),
    ] = None,
    device: DeviceOption = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a result: ATE, PSNR, SSIM, LPIPS and depth L1."""
    from cogs_tools.evaluation import evaluate

    scores = evaluate(result, _start(device), sources or (), protocol, novel_views)
    print(json.dumps(asdict(scores), indent=2) if as_json else scores)


@app.command()
def reproduce(
    root: Annotated[Path, Argument(metavar="DATA", help="The folder that holds the downloads.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a result for each sequence.")],
    config: Config = None,
    device: DeviceOption = None,
    effort: EffortOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the paper's public sequences, and print our figures beside its."""
    settings = settings_of(config, device, effort=effort)
    from cogs_tools.cli.reproduce import reproduce

    for line in reproduce(root, out, settings, overwrite):
        print(line, flush=True)


@app.command()
def setup(agent: _AgentOnly = False, config: Config = None, device: DeviceOption = None) -> None:
    """Fetch the model and compile the kernels, so that later runs need no network."""
    settings = settings_of(config, device)
    from cogs_tools.cli.preparation import prepare

    prepare(settings, agent)
    print(f"This machine is ready to {'run an agent' if agent else 'map'} without a network.")


@app.command()
def doctor(agent: _AgentOnly = False, config: Config = None) -> None:
    """Check the GPU, gsplat, the model, ROS, socket buffers and a RealSense's IMU."""
    settings = settings_of(config)
    from cogs_tools.cli.doctor import examine

    findings = list(examine(settings, agent))
    print(*findings, sep="\n")
    raise typer.Exit(int(any(each.state == "broken" for each in findings)))


@app.command()
def demo(
    out: Out = Path("out/demo"),
    ros: Annotated[bool, Option("--ros", help="Map through ROS nodes on this machine.")] = False,
    device: DeviceOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate two robots in a living room, map it, and score the map."""
    from cogs_tools.cli.demo import PICTURE, demo

    print(demo(out, settings_of(None, device), overwrite, ros))
    print(f"The map is {out / 'map.ply'}, and {out / PICTURE} shows it.")


@app.command()
def play(
    source: Source,
    robot: Robot = "camera",
    rate: Annotated[float, Option(min=0.001, help="Speed, relative to the recording's.")] = 1.0,
    recorded_stamps: Annotated[
        bool, Option("--recorded-stamps", help="Keep the stamps, as `cogs eval` needs.")
    ] = False,
    wait: Annotated[bool, Option(help="Start once there are subscribers.")] = True,
) -> None:
    """Publish a recording on ROS 2, as a RealSense would."""
    from cogs_tools.ros.play import play

    print(f"Played {play(source, robot, rate, recorded_stamps, wait)} frames")


@app.command()
def convert(
    source: Source,
    out: Annotated[Path, Option(metavar="BAG", help="The folder of the new bag.")],
    robot: Robot = "camera",
) -> None:
    """Write a recording as a rosbag2, with a RealSense's topics."""
    from cogs_tools.ros.convert import convert

    print(f"Wrote {convert(source, out, robot)} frames: {out}")


@contextmanager
def _resumable(out: Path, remedy: str) -> Iterator[None]:
    from cogs_tools.staging import StagingDirectory

    try:
        yield
    except (KeyboardInterrupt, OSError, sqlite3.Error):
        if StagingDirectory(out).exists():
            print(f"The work so far is kept in {out}. {remedy}.", file=sys.stderr)
        raise


def _tell(report: "Report", out: Path) -> None:
    print(
        f"Mapped {', '.join(report.components[0])} with {report.gaussians:,} Gaussians "
        f"in {report.seconds['total']:.0f} s. See {out / 'report.html'}, or `cogs view {out}`."
    )


def _start(device: Device | None) -> "torch.device":
    from cogs_core.devices import set_up_device

    return set_up_device(device or "auto")


def main() -> None:
    with reporting("cogs"):
        app()
