"""Place recognition with DINOv2."""

import threading
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch

from cogs_core.arrays import Bytes, Float32
from cogs_core.errors import InputError

_SIZE = (224, 168)  # 16x12 patches
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's
_loading = threading.Lock()


class PlaceRecogniser:
    def __init__(self, model: str, device: torch.device) -> None:
        self._model, self._device = model, device
        # Where the CPU has it, bfloat16 takes under half the time and hardly changes a rank.
        has_bfloat16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self._dtype = torch.bfloat16 if has_bfloat16 else torch.float32

    def describe(self, color: Bytes) -> Float32:
        """Return a unit vector for an RGB image. Views of one place give similar vectors."""
        with _loading:
            network = load_model(self._model).to(self._device, self._dtype)
        small = (cv2.resize(color, _SIZE, interpolation=cv2.INTER_AREA) / 255 - _MEAN) / _DEVIATION
        pixels = torch.tensor(small, dtype=self._dtype, device=self._device).permute(2, 0, 1)
        with torch.inference_mode():
            tokens = network(pixel_values=pixels[None]).last_hidden_state[0].float()
        # The class token says what kind of place it is, and the mean patch what is in it.
        parts = torch.nn.functional.normalize(torch.stack([tokens[0], tokens[1:].mean(dim=0)]))
        return np.asarray(parts.flatten().cpu().numpy() / np.sqrt(2), np.float32)


@cache
def load_model(model: str) -> Any:
    from transformers import Dinov2Model  # takes seconds to import
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        try:
            # A model that is already here must not wait for a network that may not be.
            network, found = Dinov2Model.from_pretrained(
                model, local_files_only=True, output_loading_info=True
            )
        except OSError:
            network, found = Dinov2Model.from_pretrained(model, output_loading_info=True)
        if found["missing_keys"]:
            raise ValueError("its weights are not DINOv2's")
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot load the place recognition model {model!r}: {cause}. Run `cogs setup` once "
            "with a network, or set loops.model to a folder that holds a DINOv2 model."
        ) from None
    return network.eval()
