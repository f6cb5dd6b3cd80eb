"""Gaussian blur."""

import math

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

import robustbench_lite as rbl


def blur(model: nn.Module, *, sigma: NonNegativeFloat = 1.0) -> nn.Module:
    """The kernel reaches 3 sigma, and the edge pixels are repeated outwards."""
    if not sigma:
        return model
    reach = math.ceil(3 * sigma)
    weights = (-0.5 * (torch.arange(-reach, reach + 1) / sigma).square()).softmax(0).tolist()

    def blurred(images: Tensor) -> Tensor:
        # Shifted sums, not a convolution: the model's own first layer stays the first, and stays in float32.
        padded = nn.functional.pad(images, (reach,) * 4, mode="replicate")
        for axis in (2, 3):
            total = torch.zeros_like(padded.narrow(axis, 0, images.shape[axis]))
            for shift, weight in enumerate(weights):
                total.add_(padded.narrow(axis, shift, images.shape[axis]), alpha=weight)
            padded = total
        return padded

    return rbl.Preprocessed(model, blurred)
