"""Expectation over transformation (Athalye et al., 2018), for the rotations, scalings and shifts of `jitter`."""

from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from ..defenses.jitter import warp
from .descent import Lanes
from .losses import goal_odds
from .momentum import CosineSteps


def eot(
    model: rbl.Oracle,
    batch: rbl.Batch,
    threat: rbl.Threat,
    *,
    steps: PositiveInt = 30,
    draws: PositiveInt = 4,
    degrees: NonNegativeFloat = 15,
    scale: NonNegativeFloat = 0.1,
    shift: NonNegativeFloat = 0.07,
) -> Tensor:
    lanes = Lanes(threat, batch.images, batch.images, threat.projector(batch.images), {})
    rule, loss = CosineSteps(steps, size=0.5, inertia=0.8), partial(goal_odds, target=threat.target)
    for step, settings in enumerate(batch.rand(0, (steps, draws, 4)).unbind(1)):
        points, total = lanes.points.detach().requires_grad_(), torch.zeros_like(batch.images)
        for draw in settings.unbind(1):
            warped = warp(points, draw, degrees, scale, shift)
            logits, gradient = model.gradient(warped, loss, batch.labels)
            total += torch.autograd.grad(warped, points, gradient)[0]
        lanes.points = rule(lanes, step, loss(logits, batch.labels), total)
    return lanes.points
