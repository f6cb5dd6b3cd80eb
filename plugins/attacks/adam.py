"""Liu et al.'s attack (2017): Adam on penalty * |change| + cross-entropy."""

from functools import partial

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .losses import goal_entropy
from .nearest import Nearest
from .steps import cosine_fade

_PENALTY_GROWTH = 1.15


def adam(
    model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, steps: PositiveInt = 100, rate: PositiveFloat = 0.1
) -> Tensor:
    """Each example's penalty rises while it fools the model, and falls while it does not."""
    nearest, points = Nearest(batch, threat), batch.images.clone()
    optimizer = torch.optim.Adam([points], rate)
    penalty = torch.full_like(points[:, :1, :1, :1], 0.3 if threat.norm == "l2" else 0.03)
    loss = partial(goal_entropy, target=threat.target)

    for step in range(steps):
        logits, gradient = model.gradient(points, loss, batch.labels, exact=True)
        penalty *= torch.where(nearest.note(points, logits), _PENALTY_GROWTH, 1 / _PENALTY_GROWTH).view_as(penalty)
        change = points - batch.images
        points.grad = gradient.addcmul(threat.steepest(change) if threat.norm == "l2" else change.sign(), penalty)
        optimizer.param_groups[0]["lr"] = rate * cosine_fade(step, steps, lift=0.02)
        optimizer.step()
        points.clamp_(0, 1)
    return nearest.finish(model)
