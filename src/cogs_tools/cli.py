"""The `cogs` command. Each subcommand imports its work late, so that help is quick."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cogs_core.errors import InputError, reporting
from cogs_core.settings import Device, Effort, Mode, Settings, load_settings

if TYPE_CHECKING:
    import torch

app = typer.Typer(
    help="Co-GS SLAM: robots' RGB-D recordings in, one Gaussian map out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Result = Annotated[Path, Argument(metavar="DIR", help="A result folder of `cogs run`.")]
Source = Annotated[Path, Argument(metavar="SOURCE", help="One robot's recording.")]
Robot = Annotated[str, Option(metavar="NAME", help="Topics go under /camera/NAME.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote there.")]
DeviceOption = Annotated[Device | None, Option(help="Where to render. [default: auto]")]


@app.command()
def run(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="One recording for each robot.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The result folder.")],
    config: Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")] = None,
    device: DeviceOption = None,
    refine: Annotated[Mode | None, Option(help="What to refine. [default: pd]")] = None,
    effort: Annotated[Effort | None, Option(help="How long to refine. [default: normal]")] = None,
    holdout: Annotated[
        int | None, Option(metavar="N", min=2, help="Keep every Nth frame from being a keyframe.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Map the recordings of one or more robots."""
    settings = load_settings(config) if config else Settings()
    refinement = settings.refinement.overridden(mode=refine, effort=effort)
    settings = settings.overridden(device=device, refinement=refinement)
    from cogs_tools.run import run

    report = run(sources, out, settings, holdout, overwrite)
    print(
        f"Mapped {', '.join(report.components[0])} with {report.gaussians:,} Gaussians "
        f"in {report.seconds['total']:.0f} s: {out}"
    )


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
    device: DeviceOption = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a result: joint ATE, PSNR, SSIM and depth L1."""
    from cogs_tools.scoring import evaluate

    scores = evaluate(result, _start(device), sources or ())
    print(json.dumps(asdict(scores), indent=2) if as_json else scores)


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The result folder.")] = Path("out/demo"),
    ros: Annotated[bool, Option("--ros", help="Map through ROS nodes on this machine.")] = False,
    device: DeviceOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate two robots in a living room, map it, and score the map."""
    from cogs_tools.demo import PICTURE, demo

    print(demo(out, Settings().overridden(device=device), overwrite, ros))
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


def _start(device: Device | None) -> "torch.device":
    from cogs_core.devices import set_up_device

    return set_up_device(device or "auto")


def main() -> None:
    with reporting("cogs"):
        app()
