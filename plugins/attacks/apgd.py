"""Auto-PGD (Croce and Hein, 2020): PGD that halves its own step size when it stops making progress."""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .descent import Lanes, StepRule, restart
from .hunt import Hunt
from .losses import leads, log_odds, logit_ratio, pair_margin

_INERTIA = 0.25
_ENOUGH_PROGRESS = 0.75


def apgd(
    model: rbl.Oracle,
    batch: rbl.Batch,
    threat: rbl.Threat,
    *,
    steps: PositiveInt = 100,
    loss: Literal["ce", "dlr"] = "ce",
    restarts: PositiveInt = 1,
    targets: NonNegativeInt = 0,
) -> Tensor:
    """With `targets`, it lowers the margin over each of that many likeliest classes in turn, in place of `loss`."""
    hunt, rule = Hunt(model, batch, threat), AutoSteps(steps)
    rivals = leads(model.logits(batch.images), batch.labels).argsort(1)[:, :-1][:, :targets] if targets else None
    for attempt in range(restarts):
        if rivals is None:
            restart(hunt, rule, log_odds if loss == "ce" else logit_ratio, attempt)
            continue
        for rank, rival in enumerate(rivals.T):
            restart(hunt, rule, pair_margin, attempt * targets + rank, rival)
    return hunt.best


class AutoSteps(StepRule):
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._windows: dict[int, int] = {}
        checkpoint = window = max(1, int(0.22 * steps))
        while checkpoint < steps:
            self._windows[checkpoint] = window
            window = max(window - max(1, int(0.03 * steps)), max(1, int(0.06 * steps)))
            checkpoint += window

    def __call__(self, lanes: Lanes, step: int, loss: Tensor, gradient: Tensor) -> Tensor:
        points, memory, direction = lanes.points, lanes.memory, lanes.threat.steepest(gradient)
        if step == 0:
            memory.update(before=points, best=points, best_direction=direction)
            memory.update(last=loss, lowest=loss, checked=loss, gains=torch.zeros_like(loss))
            memory.update(size=torch.full_like(loss, 2 * lanes.threat.eps), halved=torch.ones_like(loss).bool())
        better = (loss < memory["lowest"]).view(-1, 1, 1, 1)
        memory.update(
            best=points.where(better, memory["best"]), best_direction=direction.where(better, memory["best_direction"])
        )
        memory.update(lowest=torch.minimum(memory["lowest"], loss), gains=memory["gains"] + (loss < memory["last"]))
        memory["last"] = loss
        if step in self._windows:
            halved = memory["gains"] <= _ENOUGH_PROGRESS * self._windows[step]
            halved |= ~memory["halved"] & (memory["lowest"] >= memory["checked"])
            points = torch.where(halved.view(-1, 1, 1, 1), memory["best"], points)
            direction = torch.where(halved.view(-1, 1, 1, 1), memory["best_direction"], direction)
            memory.update(size=memory["size"] / (1 + halved), halved=halved, checked=memory["lowest"])
            memory["gains"] = torch.zeros_like(loss)
        aim = lanes.project(torch.addcmul(points, direction, memory["size"].view(-1, 1, 1, 1), value=-1))
        if step:
            aim = lanes.project(aim.lerp_(points.mul(2).sub_(memory["before"]), _INERTIA))
        memory["before"] = points
        return aim
