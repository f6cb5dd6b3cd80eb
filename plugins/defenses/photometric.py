"""Changes to pixel values: noise, brightness and contrast (Kurakin, Goodfellow and Bengio, 2017)."""

from collections.abc import Callable

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

import robustbench_lite as rbl


def noise(model: nn.Module, *, sigma: NonNegativeFloat = 0.1) -> nn.Module:
    return rbl.Preprocessed(model, lambda images: (images + sigma * torch.randn_like(images)).clamp(0, 1))


def brightness(model: nn.Module, *, shift: float = 0.1) -> nn.Module:
    return _clipped(model, lambda images: images + shift)


def contrast(model: nn.Module, *, factor: NonNegativeFloat = 0.7) -> nn.Module:
    return _clipped(model, lambda images: images.mean((1, 2, 3), keepdim=True).lerp(images, factor))


def _clipped(model: nn.Module, change: Callable[[Tensor], Tensor]) -> nn.Module:
    # Clipping hides the gradient of every pixel that it touches.
    return rbl.Preprocessed(model, lambda images: change(images).clamp(0, 1), backward=change)
