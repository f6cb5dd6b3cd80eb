"""What attacks lower. Each gives one value per example, which is negative when the model is wrong."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import softplus

import robustbench_lite as rbl


def leads(logits: Tensor, labels: Tensor) -> Tensor:
    """How far the label is ahead of each class; infinite for the label itself."""
    column = labels[:, None]
    return (logits.gather(1, column) - logits).scatter(1, column, torch.inf)


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's lead over the best other class."""
    return leads(logits, labels).min(1).values


def goal_margin(logits: Tensor, labels: Tensor, target: int | None) -> Tensor:
    """How far the attacker is from any error or, with `target`, from that class."""
    return margin(logits, labels) if target is None else -margin(logits, torch.full_like(labels, target))


def pair_margin(logits: Tensor, labels: Tensor, rivals: Tensor) -> Tensor:
    """The label's lead over one chosen class."""
    return (logits.gather(1, labels[:, None]) - logits.gather(1, rivals[:, None]))[:, 0]


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """log(p / (1 - p)) of the label.

    Cross-entropy is softplus(-log_odds), so both have gradients along the same line. This one keeps its
    gradient however confident the model is, where cross-entropy's rounds to zero.
    """
    return -(-leads(logits, labels)).logsumexp(1)


def goal_odds(logits: Tensor, labels: Tensor, target: int | None) -> Tensor:
    """`goal_margin`, smoothed."""
    return log_odds(logits, labels) if target is None else -log_odds(logits, torch.full_like(labels, target))


def goal_entropy(logits: Tensor, labels: Tensor, target: int | None) -> Tensor:
    """The cross-entropy of the attacker's goal. Unlike the others, it only tends to zero."""
    return softplus(goal_odds(logits, labels, target))


def logit_ratio(logits: Tensor, labels: Tensor) -> Tensor:
    """Croce and Hein's DLR loss: the margin over the gap from first to third, or the margin with two classes."""
    if logits.shape[1] < 3:
        return margin(logits, labels)
    top = logits.topk(3).values
    return margin(logits, labels) / (top[:, 0] - top[:, 2] + 1e-12)


def attack_direction(
    model: rbl.Oracle, images: Tensor, labels: Tensor, threat: rbl.Threat, exact: bool = False
) -> Tensor:
    """The unit step that raises cross-entropy most; with a target, that lowers the target's."""
    loss = partial(goal_odds, target=threat.target)
    return threat.steepest(model.gradient(images, loss, labels, exact=exact)[1]).neg_()
