"""Arrays as PNG files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def png(pixels: NDArray[Any]) -> bytes:
    """From uint8 shaped (height, width, channels)."""
    buffer = io.BytesIO()
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0]).save(buffer, "PNG")
    return buffer.getvalue()


def visible(perturbation: NDArray[Any]) -> NDArray[np.uint8]:
    """A CHW perturbation stretched over the full range, with no change as mid-grey."""
    stretched = 0.5 + perturbation / max(np.abs(perturbation).max(), 1e-12) / 2
    return (255 * stretched).round().astype(np.uint8).transpose(1, 2, 0)
