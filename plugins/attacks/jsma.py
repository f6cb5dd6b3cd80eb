"""The Jacobian saliency map attack (Papernot et al., 2016), on the model's probabilities.

Whatever raises one probability lowers the rest by as much, so the paper's search over pairs of pixels comes down
to the two best single ones, and one gradient serves.
"""

from functools import partial

import torch
from torch import Tensor

import robustbench_lite as rbl

from .losses import goal_margin, goal_odds


def jsma(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> Tensor:
    """Sets two pixels at a time to 1, until the goal is reached."""
    points, live = batch.images.clone(), torch.arange(len(batch), device=batch.images.device)
    loss = partial(goal_odds, target=threat.target)
    for left in range(min(int(threat.eps), points[0, 0].numel()), 0, -2):
        current, labels = points[live], batch.labels[live]
        logits, gradient = model.gradient(current, loss, labels)
        going = goal_margin(logits, labels, threat.target) >= 0
        # Low precision may see an error that is not there.
        if len(doubted := (~going).nonzero()[:, 0]):
            going[doubted] = (
                goal_margin(model.logits(current[doubted], exact=True), labels[doubted], threat.target) >= 0
            )
        live, current, gradient = live[going], current[going], gradient[going]
        if not len(live):
            break
        saliency = (gradient * (current - 1)).sum(1).masked_fill_((current == 1).all(1), -torch.inf)
        pixels = saliency.flatten(1).topk(min(2, left)).indices[:, None].expand(-1, current.shape[1], -1)
        points[live] = current.flatten(2).scatter(2, pixels, 1).view_as(current)
    return points
