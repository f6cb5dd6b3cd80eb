"""Random 2D transformations, as a stand-in for a camera."""

import math

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

import robustbench_lite as rbl


def jitter(
    model: nn.Module, *, degrees: NonNegativeFloat = 15, scale: NonNegativeFloat = 0.1, shift: NonNegativeFloat = 0.07
) -> nn.Module:
    """`scale` and `shift` are shares of the image's size."""
    return rbl.Preprocessed(model, lambda x: warp(x, torch.rand(len(x), 4, device=x.device), degrees, scale, shift))


def warp(images: Tensor, draws: Tensor, degrees: float, scale: float, shift: float) -> Tensor:
    """Each image rotated, scaled and shifted according to its four uniform `draws`."""
    turn, zoom, across, down = (2 * draws - 1).unbind(1)
    angle, size = turn * math.radians(degrees), 1 + scale * zoom
    cos, sin = size * angle.cos(), size * angle.sin()
    matrices = torch.stack([cos, -sin, 2 * shift * across, sin, cos, 2 * shift * down], 1).view(-1, 2, 3)
    with torch.autocast(images.device.type, enabled=False):
        grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
