"""A walk along the decision boundary towards the image, in L2, after Rony et al.'s DDN attack (2019).

It starts outside the ball, where the margin responds even if it is flat all through the inside.
"""

import torch
from torch import Tensor

import robustbench_lite as rbl

from .losses import pair_margin
from .momentum import SOFTNESS
from .steps import cosine_fade, movable

_FIRST_RADIUS = 3
_RADIUS_CHANGE = 0.1
_STEP = 0.4
_SOFT_SHARE = 0.7


def walk_boundary(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, rivals: Tensor, steps: int) -> Tensor:
    """The nearest point found where each rival leads, or else the last one, brought inside the ball."""
    images = points = nearest = batch.images
    radius = torch.full_like(images[:, :1, :1, :1], _FIRST_RADIUS * threat.eps)
    distance, heading = torch.full_like(radius, torch.inf), torch.zeros_like(images)
    for step in range(steps):
        softness = SOFTNESS * max(0.0, 1 - step / (_SOFT_SHARE * steps))
        logits, gradient = model.gradient(points, pair_margin, batch.labels, rivals, softness=softness)
        crossed = (pair_margin(logits, batch.labels, rivals) < 0).view_as(radius)
        size = threat.size(points - images).view_as(radius)
        nearer = crossed & (size < distance)
        nearest, distance = points.where(nearer | distance.isinf(), nearest), size.where(nearer, distance)
        fading = cosine_fade(step, steps, lift=0.05)
        radius = radius * (1 + _RADIUS_CHANGE * fading * torch.where(crossed, -1, 1))
        heading = heading / 2 + threat.steepest(gradient * movable(points, gradient))
        change = (points - _STEP * fading * radius * threat.steepest(heading)).clamp_(0, 1) - images
        points = images + change * (radius / threat.size(change).view_as(radius)).clamp_(max=1)
    return threat.project(nearest, images)
