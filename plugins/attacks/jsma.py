"""The Jacobian saliency map attack (Papernot et al., 2016)."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

import robustbench_lite as rbl

from .losses import leads

# Pairs are sought among this many of the best single pixels, not among all.
_SHORTLIST = 48


def jsma(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> Tensor:
    """Sets two pixels at a time to 1. With no target, it aims for the runner-up class and stops at any error."""
    points, live = batch.images.clone(), torch.arange(len(batch), device=batch.images.device)
    runner_up = leads(model.logits(points), batch.labels).argmin(1)
    targets = runner_up if threat.target is None else torch.full_like(runner_up, threat.target)
    for left in range(int(threat.eps), 0, -2):
        current, goal = points[live], targets[live]
        weights = one_hot(goal, model.classes).float()
        logits, rise = model.gradient(current, _weighted, weights)
        _, others = model.gradient(current, _weighted, 1 - weights)
        going = logits.argmax(1) == batch.labels[live] if threat.target is None else logits.argmax(1) != goal
        # Low precision may see an error that is not there.
        if (doubted := (~going).nonzero()[:, 0]).numel():
            exact = model.logits(current[doubted], exact=True).argmax(1)
            going[doubted] = exact == batch.labels[live[doubted]] if threat.target is None else exact != goal[doubted]
        live, current, rise, others = live[going], current[going], rise[going], others[going]
        if not len(live):
            break
        chosen = _best_pair(rise.sum(1).flatten(1), others.sum(1).flatten(1), (current < 1).any(1).flatten(1))
        pixels = chosen[:, None, : min(2, left)].expand(-1, current.shape[1], -1)
        points[live] = current.flatten(2).scatter(2, pixels, 1).view_as(current)
    return points


def _weighted(logits: Tensor, weights: Tensor) -> Tensor:
    return (logits * weights).sum(1)


def _best_pair(rise: Tensor, others: Tensor, open_pixels: Tensor) -> Tensor:
    """The pair that most raises the target and lowers the rest; failing that, the two best single pixels."""
    promise, shortlist = (rise - others).masked_fill(~open_pixels, -torch.inf).topk(min(_SHORTLIST, rise.shape[1]))
    alpha, beta = (values.gather(1, shortlist).masked_fill(promise.isinf(), torch.nan) for values in (rise, others))
    alpha, beta = alpha[:, :, None] + alpha[:, None], beta[:, :, None] + beta[:, None]
    saliency = (-alpha * beta).where((alpha > 0) & (beta < 0), 0).triu(1).flatten(1)
    best = saliency.argmax(1).clamp(min=1)
    return shortlist.gather(1, torch.stack([best // shortlist.shape[1], best % shortlist.shape[1]], 1))
