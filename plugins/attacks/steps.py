"""What the gradient attacks' steps share."""

import math

import torch
from torch import Tensor


def cosine_fade(step: int, steps: int, lift: float = 0.0) -> float:
    """Falls from 1 to 0 over `steps`. Half of `lift` is added, so that the last steps still move."""
    return (1 + lift + math.cos(math.pi * step / steps)) / 2


def movable(points: Tensor, gradient: Tensor) -> Tensor:
    """The pixels that can step against the gradient without leaving [0, 1]."""
    return torch.where(gradient > 0, points > 0, points < 1)
