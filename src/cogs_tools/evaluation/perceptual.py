"""LPIPS with AlexNet, where the `lpips` extra and its weights are available."""

import logging
import sys
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import torch
from skimage.util import img_as_float32

from cogs_core.arrays import Bytes, Float32
from cogs_core.errors import InputError
from cogs_tools.extras import require

log = logging.getLogger(__name__)


def lpips(color: Bytes | Float32, photo: Bytes) -> float | None:
    if (network := load_lpips()) is None:
        return None
    with torch.inference_mode():
        return float(network(as_batch(color), as_batch(photo), normalize=True))


@cache
def load_lpips() -> Any:
    try:
        with redirect_stdout(sys.stderr):  # it prints as it loads
            return require("lpips", "lpips").LPIPS(net="alex", verbose=False)
    except (InputError, OSError, RuntimeError) as error:
        # The package or its weights are missing, or torchvision does not match torch.
        log.info("LPIPS is not computed. %s", " ".join(str(error).split()))
        return None


def as_batch(color: Bytes | Float32) -> torch.Tensor:
    """Return [1, 3, H, W] in 0..1, of [H, W, 3] in 8 bits or in 0..1."""
    return torch.tensor(img_as_float32(color)).permute(2, 0, 1)[None]
