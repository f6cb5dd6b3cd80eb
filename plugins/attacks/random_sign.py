"""The control for FGSM: a step of the same size in a random direction."""

from collections.abc import Iterator, Sequence

from torch import Tensor

import robustbench_lite as rbl


def random_sign(model: rbl.Oracle, batch: rbl.Batch, threats: Sequence[rbl.Threat]) -> Iterator[Tensor]:
    direction = threats[0].steepest((batch.rand(0) - 0.5).sign())
    for threat in threats:
        yield batch.images.add(direction, alpha=threat.eps).clamp_(0, 1)
