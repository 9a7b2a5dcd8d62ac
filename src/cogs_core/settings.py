"""The settings tree. One set of defaults serves every sensor and scene."""

from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cogs_core.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
Mode = Literal["pd", "world", "map-only", "none"]
Effort = Literal["fast", "normal", "best"]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def overridden(self, **changes: object) -> Self:
        """Return a copy with those of the changes that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return self.model_validate(dict(self) | given)


class Tracking(Section):
    min_depth: float = Field(default=0.2, ge=0.1)
    """Metres. Nearer depth is ignored."""
    max_depth: float = Field(default=20.0, gt=0.1, le=100)
    """Metres. Farther depth is ignored."""
    keyframe_overlap: float = Field(default=0.8, gt=0.2, lt=1)
    """A frame that shares less of its view with the last keyframe becomes the next."""
    window: int = Field(default=10, ge=1)
    """Recent keyframes that the tracker remembers."""
    model_size: int = Field(default=3, ge=1)
    """How many of those a frame is aligned to."""
    mask: str = ""
    """An image of the camera's shape. Its black pixels, such as a chassis, are ignored."""
    check_calibration: bool = True
    """Stop if the images refute the focal length, or that depth is aligned to colour."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min_depth >= self.max_depth:
            raise ValueError("min_depth must be less than max_depth")
        return self


class Submaps(Section):
    keyframes: int = Field(default=10, ge=1, le=100)
    """A submap closes at this many keyframes."""
    seed_spacing: int = Field(default=3, ge=1, le=32)
    """Pixels between new Gaussians."""
    steps_per_keyframe: int = Field(default=3, ge=0)
    """Optimisation steps on the robot."""


class Loops(Section):
    model: str = "facebook/dinov2-small"
    """A DINOv2 model: its name on Hugging Face, or a local folder."""
    candidates: int = Field(default=2, ge=1)
    """Look-alikes that are checked for each keyframe, in each segment or component searched."""
    loops_to_join: int = Field(default=3, ge=2)
    """Loops that must agree before two components are joined."""
    scale_tolerance: float = Field(default=0.02, gt=0)
    """Robots whose measurements of one scene differ in size by more than this are not joined."""


class Graph(Section):
    adjust_keyframes: bool = True
    """Adjust every keyframe's pose to those that it overlaps. If not, submaps move rigidly."""


class Refinement(Section):
    mode: Mode = "pd"
    """`pd`: Gaussians follow their anchors. `world`: they do not. `map-only`: poses are fixed."""
    effort: Effort = "normal"
    """How long to refine: `fast`, `normal`, or `best`, which runs to convergence."""
    steps: int | None = Field(default=None, ge=1)
    """Steps for each component, in place of what `effort` would take."""
    ssim_weight: float = Field(default=0.2, ge=0, le=1)
    """SSIM's share of the colour loss; the rest is Huber's."""
    depth_weight: float = Field(default=0.5, ge=0)
    """Weight of the depth loss, per metre."""
    prior_weight: float = Field(default=1e-4, ge=0)
    """Weight of the pairwise pose constraints."""


class Settings(Section):
    device: Device = "auto"
    """Where Gaussians are rendered and optimised."""
    threads: int | None = Field(default=None, ge=1)
    """CPU threads; by default one for each core."""
    tracking: Tracking = Tracking()
    submaps: Submaps = Submaps()
    loops: Loops = Loops()
    graph: Graph = Graph()
    refinement: Refinement = Refinement()


def load_settings(path: Path) -> Settings:
    """Read a YAML file that overrides any of the defaults."""
    return read_yaml(path, Settings, "See docs/settings.md.")


def read_yaml[Model: BaseModel](path: Path, model: type[Model], remedy: str) -> Model:
    """Read and validate a YAML file, or say in one line what is wrong with it."""
    try:
        return validate(yaml.safe_load(path.read_bytes()) or {}, model, str(path), remedy)
    except OSError as error:
        problem = error.strerror
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
    raise InputError(f"Cannot read {path}: {problem}. {remedy}")


def validate[Model: BaseModel](
    values: object, model: type[Model], origin: str, remedy: str
) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"Cannot read {origin}: {place}: {first['msg']}. {remedy}") from None
