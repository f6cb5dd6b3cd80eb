"""The state that a search keeps: each example's best point, and which examples still stand."""

from collections.abc import Callable

import torch
from torch import Tensor

import robustbench_lite as rbl

from .losses import goal_margin

_POOL_BATCHES = 4
_POOL_VALUES = 1 << 19


class Hunt:
    def __init__(self, model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> None:
        self.model, self.batch, self.threat = model, batch, threat
        self.gradient: Callable[..., tuple[Tensor, Tensor]] = model.gradient
        """Replaced by an estimate where the model has none."""
        self.best = batch.images.clone()
        self.margin = torch.full_like(batch.labels, torch.inf, dtype=torch.float32)
        self.standing = torch.ones_like(batch.labels, dtype=torch.bool)
        # Searches move several batches at once, so that batches stay full as examples drop out,
        # but not so many that their points leave the cache.
        fitting = _POOL_VALUES // batch.images[0].numel()
        self.pool_size = max(model.batch_size, min(_POOL_BATCHES * model.batch_size, fitting))

    def rows(self) -> Tensor:
        return self.standing.nonzero()[:, 0]

    def shortfall(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Negative where the goal is reached."""
        return goal_margin(logits, labels, self.threat.target)

    def record(self, rows: Tensor, points: Tensor, logits: Tensor) -> Tensor:
        """Note points that were tried, and return their margins. An example may be in `rows` several times."""
        margins = self.shortfall(logits, self.batch.labels[rows])
        lowest = self.margin.scatter_reduce(0, rows, margins, "amin")
        winners = ((margins < self.margin[rows]) & (margins == lowest[rows]) & self.standing[rows]).nonzero()[:, 0]
        self.margin = lowest
        # Of several equally good points for one example, the first is kept.
        first = torch.full_like(self.batch.labels, len(rows)).scatter_reduce_(0, rows[winners], winners, "amin")
        winners = winners[first[rows[winners]] == winners]
        self.best.index_copy_(0, rows[winners], points.index_select(0, winners))
        self.confirm(rows[winners[margins[winners] <= 0]])
        return margins

    def confirm(self, rows: Tensor) -> None:
        """Retire those of these examples whose best point fools the real model."""
        if len(rows) and self.threat.target is None:
            self.standing[rows] &= ~self.model.fooled(self.best[rows], self.batch.labels[rows])
        elif len(rows):
            self.standing[rows] &= self.model.fooled(self.best[rows], torch.full_like(rows, self.threat.target))
