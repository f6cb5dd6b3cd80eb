"""Iterative FGSM with the settings of Kurakin, Goodfellow and Bengio (2017)."""

import math
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

import robustbench_lite as rbl

from .losses import attack_direction, log_odds

STEP = 1 / 255


def iterations(eps: float) -> int:
    # Rounded first, or the float error in 255 * eps could add a step.
    return math.ceil(round(min(255 * eps + 4, 1.25 * 255 * eps), 9))


def ifgsm(model: rbl.Oracle, batch: rbl.Batch, threats: Sequence[rbl.Threat]) -> Iterator[Tensor]:
    return _iterate(lambda images: attack_direction(model, images, batch.labels, threats[0]), batch, threats)


def least_likely(model: rbl.Oracle, batch: rbl.Batch, threats: Sequence[rbl.Threat]) -> Iterator[Tensor]:
    targets = model.logits(batch.images).argmin(1)
    return _iterate(lambda images: model.gradient(images, log_odds, targets)[1].sign(), batch, threats)


def _iterate(heading: Callable[[Tensor], Tensor], batch: rbl.Batch, threats: Sequence[rbl.Threat]) -> Iterator[Tensor]:
    # Until the steps add up to eps nothing is clipped, so that part of the path is the same for every larger eps.
    trunk, steps_taken = batch.images, 0
    direction = heading(trunk)
    for threat in threats:
        total = iterations(threat.eps)
        while steps_taken < min(math.floor(round(255 * threat.eps, 9)), total):
            trunk, steps_taken = trunk.add(direction, alpha=STEP).clamp_(0, 1), steps_taken + 1
            direction = heading(trunk)
        project = threat.projector(batch.images)
        branch = project(trunk.add(direction, alpha=STEP * (total > steps_taken)))
        for _ in range(total - steps_taken - 1):
            branch = project(branch.add(heading(branch), alpha=STEP))
        yield branch
