"""Szegedy et al.'s attack (2014): L-BFGS inside [0, 1] on c |change|^2 + cross-entropy, with a search for c."""

from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.linalg import vecdot

import robustbench_lite as rbl

from .losses import goal_entropy
from .nearest import Nearest
from .steps import movable

_HISTORY = 5
_LOG_C_RANGE = (-9.0, 5.0)


def lbfgs(
    model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, steps: PositiveInt = 12, searches: PositiveInt = 8
) -> Tensor:
    nearest, origins = Nearest(batch, threat), batch.images.flatten(1)
    low, high = (torch.full_like(origins[:, 0], bound) for bound in _LOG_C_RANGE)
    loss = partial(goal_entropy, target=threat.target)

    def objective(points: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images, change = points.view_as(batch.images), points - origins
        logits, gradient = model.gradient(images, loss, batch.labels, exact=True)
        value = loss(logits, batch.labels) + c * vecdot(change, change)
        return value, gradient.flatten(1).addcmul(change, 2 * c[:, None]), nearest.note(images, logits)

    points = origins
    for _ in range(searches):
        middle = (low + high) / 2
        value, gradient, reached = objective(points, middle.exp())
        length = 1 / gradient.norm(dim=1).clamp_min(1e-12)
        history: list[tuple[Tensor, Tensor, Tensor]] = []
        trust = torch.ones_like(length)
        for _ in range(steps):
            free = movable(points, gradient)
            trial = (points - trust[:, None] * free * _newton_step(gradient * free, history, length)).clamp_(0, 1)
            new_value, new_gradient, new_reached = objective(trial, middle.exp())
            moved, turned = trial - points, new_gradient - gradient
            curvature = vecdot(moved, turned)
            usable = curvature > 1e-10
            history = [*history[1 - _HISTORY :], (moved, turned, usable / curvature.clamp_min(1e-10))]
            length = (curvature / vecdot(turned, turned)).where(usable, length)
            # In place of a line search, which would hold up the batch, a failed step is tried again shorter.
            better = new_value < value
            points, gradient = trial.where(better[:, None], points), new_gradient.where(better[:, None], gradient)
            value, reached = new_value.where(better, value), new_reached.where(better, reached)
            trust = torch.where(better, 1, trust / 2)
        low, high = middle.where(reached, low), high.where(reached, middle)
    return nearest.finish(model)


def _newton_step(gradient: Tensor, history: list[tuple[Tensor, Tensor, Tensor]], length: Tensor) -> Tensor:
    """The two-loop recursion, for every example at once."""
    step, weights = gradient.clone(), []
    for moved, turned, inverse in reversed(history):
        weights.append(inverse * vecdot(moved, step))
        step.addcmul_(turned, weights[-1][:, None], value=-1)
    step *= length[:, None]
    for (moved, turned, inverse), weight in zip(history, reversed(weights), strict=True):
        step.addcmul_(moved, (weight - inverse * vecdot(turned, step))[:, None])
    return step
