"""Projected gradient descent on cross-entropy (Madry et al., 2018)."""

from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .descent import Lanes, StepRule, restart
from .hunt import Hunt
from .losses import log_odds


def pgd(
    model: rbl.Oracle,
    batch: rbl.Batch,
    threat: rbl.Threat,
    *,
    steps: PositiveInt = 40,
    step_size: PositiveFloat | None = None,
    restarts: PositiveInt = 1,
    random_start: bool = True,
) -> Tensor:
    hunt = Hunt(model, batch, threat)
    rule = FixedSteps(steps, step_size or 2.5 * threat.eps / steps)
    for attempt in range(restarts):
        restart(hunt, rule, log_odds, attempt if random_start else None)
    return hunt.best


@dataclass
class FixedSteps(StepRule):
    steps: int
    size: float

    def __call__(self, lanes: Lanes, step: int, loss: Tensor, gradient: Tensor) -> Tensor:
        return lanes.project(lanes.points.sub(lanes.threat.steepest(gradient), alpha=self.size))
