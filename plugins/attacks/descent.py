"""The projected descent loop behind `pgd`, `apgd` and `cascade`. They differ in their step rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

import robustbench_lite as rbl

from .hunt import Hunt


@dataclass
class Lanes:
    """Descents that run side by side."""

    threat: rbl.Threat
    origins: Tensor
    points: Tensor
    project: Callable[[Tensor], Tensor]
    memory: dict[str, Tensor]
    """The step rule's own state, one row per lane."""

    def keep(self, rows: Tensor) -> Lanes:
        origins = self.origins[rows]
        memory = {name: values[rows] for name, values in self.memory.items()}
        return Lanes(self.threat, origins, self.points[rows], self.threat.projector(origins), memory)


class StepRule(Protocol):
    steps: int

    def softness(self, step: int) -> float:
        """See `Oracle.gradient`."""
        return 0.0

    def __call__(self, lanes: Lanes, step: int, loss: Tensor, gradient: Tensor) -> Tensor:
        """The next points."""


def descend(
    hunt: Hunt,
    rows: Tensor,
    start: Callable[[Tensor], Tensor],
    rule: StepRule,
    loss: Callable[..., Tensor],
    loss_arguments: Sequence[Tensor] = (),
    exact: bool = False,
) -> Tensor:
    """Lower `loss` in one lane per entry of `rows`, until its example falls. Returns each lane's lowest loss.

    `start` gives the first points of some lanes. Only one pool of lanes is in memory at a time.
    """
    lowest = torch.full_like(rows, torch.inf, dtype=torch.float32)
    for pool in torch.arange(len(rows), device=rows.device).tensor_split(max(1, -(-len(rows) // hunt.pool_size))):
        live = pool[hunt.standing[rows[pool]]]
        if not len(live):
            continue
        origins = hunt.batch.images[rows[live]]
        lanes = Lanes(hunt.threat, origins, start(live), hunt.threat.projector(origins), {})
        for step in range(rule.steps + 1):
            examples = rows[live]
            arguments = (hunt.batch.labels[examples], *(values[live] for values in loss_arguments))
            if step < rule.steps:
                softness = rule.softness(step)
                logits, gradient = hunt.gradient(lanes.points, loss, *arguments, exact=exact, softness=softness)
            else:
                logits = hunt.model.logits(lanes.points, exact)
            hunt.note(examples, lanes.points, logits)
            values = loss(logits, *arguments)
            lowest[live] = torch.minimum(lowest[live], values)
            if step < rule.steps:
                lanes.points = rule(lanes, step, values, gradient)
            if step == rule.steps or (step + 1) % hunt.patience == 0:
                hunt.settle()
                if not len(going := hunt.standing[examples].nonzero()[:, 0]):
                    break
                if len(going) < len(live):
                    live, lanes = live[going], lanes.keep(going)
    return lowest


def restart(
    hunt: Hunt, rule: StepRule, loss: Callable[..., Tensor], stream: int | None, rivals: Tensor | None = None
) -> None:
    """One descent for each standing example, from a random start, or with no `stream` from the image itself."""
    rows = hunt.rows()

    def start(lanes: Tensor) -> Tensor:
        batch = hunt.batch[rows[lanes]]
        return batch.images if stream is None else hunt.threat.random_start(batch, stream)

    descend(hunt, rows, start, rule, loss, () if rivals is None else (rivals[rows],))
