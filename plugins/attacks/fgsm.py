"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015); in L2, the fast gradient method."""

from collections.abc import Iterator, Sequence

from torch import Tensor

import robustbench_lite as rbl

from .losses import attack_direction


def fgsm(model: rbl.Oracle, batch: rbl.Batch, threats: Sequence[rbl.Threat]) -> Iterator[Tensor]:
    direction = attack_direction(model, batch.images, batch.labels, threats[0], exact=True)
    for threat in threats:
        yield batch.images.add(direction, alpha=threat.eps).clamp_(0, 1)
