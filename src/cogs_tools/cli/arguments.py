"""The arguments that several of the command's subcommands take."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cogs_core.errors import InputError
from cogs_core.settings import Device, Effort, Mode, Settings, load_settings, validate
from cogs_tools.options import Overrides, Selection

Result = Annotated[Path, Argument(metavar="DIR", help="A result folder of `cogs run`.")]
Source = Annotated[Path, Argument(metavar="SOURCE", help="One robot's recording.")]
Sources = Annotated[
    list[Path], Argument(metavar="SOURCE...", help="Bags or folders, of one robot or of several.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The result folder.")]
Robot = Annotated[str, Option(metavar="NAME", help="Topics go under /camera/NAME.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote there.")]
Component = Annotated[int, Option(metavar="N", min=0, help="Which one; 0 is the main map.")]

Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
DeviceOption = Annotated[Device | None, Option(help="Where to render. [default: auto]")]
Refine = Annotated[Mode | None, Option(help="What to refine. [default: pd]")]
EffortOption = Annotated[Effort | None, Option(help="How long to refine. [default: normal]")]

Frames = Annotated[str, Option(metavar="A:B", help="Read from frame A up to, not including, B.")]
Stride = Annotated[int, Option(metavar="N", min=1, help="Read every Nth frame.")]
Downscale = Annotated[float, Option(metavar="F", min=1, help="Shrink the images by this factor.")]
DepthScale = Annotated[
    list[str] | None, Option(metavar="[ROBOT=]UNITS", help="Depth units to a metre.")
]
Calibration = Annotated[
    list[str] | None,
    Option(metavar="[ROBOT=]FILE", help="A calibration, in place of the source's own."),
]
Mask = Annotated[
    list[str] | None,
    Option(metavar="[ROBOT=]FILE", help="An image that is black where pixels are to be ignored."),
]
Topic = Annotated[
    str | None, Option(metavar="TOPIC", help="For a bag that has several to choose from.")
]


def settings_of(
    config: Path | None,
    device: Device | None = None,
    refine: Mode | None = None,
    effort: Effort | None = None,
) -> Settings:
    settings = load_settings(config) if config else Settings()
    refinement = settings.refinement.overridden(mode=refine, effort=effort)
    return settings.overridden(device=device, refinement=refinement)


def selection_of(frames: str, **options: Any) -> Selection:
    if not (bounds := re.fullmatch(r"(\d*):(\d*)", frames)):
        raise InputError(f"--frames {frames} is no range. Write it as 100:400, 100: or :400.")
    options |= {"start": bounds[1] or 0, "end": bounds[2] or None}
    robots = defaultdict[str, dict[str, str]](dict)
    for name in Overrides.model_fields:
        for robot, value in _by_robot(name, options.pop(name, None) or []).items():
            (robots[robot] if robot else options)[name] = value
    return validate(options | {"robots": robots}, Selection, "the options", "See --help.")


def _by_robot(name: str, texts: list[str]) -> dict[str, str]:
    """Split the values of an option that reads `[ROBOT=]VALUE`. The key "" stands for all."""
    values = {}
    for text in texts:
        robot, equals, value = text.partition("=")
        if not equals or "/" in robot:  # no robot's name has a slash, so this is all a path
            robot, value = "", text
        if robot in values:
            raise InputError(
                f"--{name.replace('_', '-')} is given twice for {robot or 'all robots'}. "
                "Give it once for each, as ROBOT=VALUE."
            )
        values[robot] = value
    return values
