"""`report.html`: one file that needs no network and runs no script."""

import base64
from importlib.resources import files
from pathlib import Path

import cv2
import jinja2

from cogs_core.arrays import Bytes
from cogs_server.export.gallery import Comparison
from cogs_server.export.palette import css_color
from cogs_server.export.plan import Plan
from cogs_server.export.report import Report

_WIDEST = 640  # pixels


def write_page(
    path: Path, report: Report, plans: list[Plan], comparisons: list[Comparison]
) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["embedded"] = _embedded
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    robots = sorted({*report.frames, *(robot for each in report.components for robot in each)})
    colors = {robot: css_color(index) for index, robot in enumerate(robots)}
    page = template.render(
        report=report, plans=plans, comparisons=comparisons, colors=colors, psnr=cv2.PSNR
    )
    path.write_text(page, "utf-8")


def _embedded(color: Bytes) -> str:
    factor = min(_WIDEST / color.shape[1], 1)
    small = cv2.resize(color[..., ::-1], None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
