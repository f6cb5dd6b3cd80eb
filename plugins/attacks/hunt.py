"""The state that a search keeps: each example's best point, and which examples still stand."""

from collections.abc import Callable

import torch
from torch import Tensor

import robustbench_lite as rbl

from .losses import goal_margin

_POOL_BATCHES = 4
_POOL_VALUES = 1 << 19
_PATIENCE = {"cpu": 1}
_ACCELERATOR_PATIENCE = 5


class Hunt:
    def __init__(self, model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> None:
        self.model, self.batch, self.threat = model, batch, threat
        self.gradient: Callable[..., tuple[Tensor, Tensor]] = model.gradient
        """Replaced by an estimate where the model has none."""
        self.best = batch.images.clone()
        self.margin = torch.full_like(batch.labels, torch.inf, dtype=torch.float32)
        self.standing = torch.ones_like(batch.labels, dtype=torch.bool)
        self._hopeful = torch.zeros_like(self.standing)
        self.patience = _PATIENCE.get(model.device.type, _ACCELERATOR_PATIENCE)
        """Steps between looks at who has fallen. Each look makes an accelerator wait for the host."""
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
        """`note`, then `settle`."""
        margins = self.note(rows, points, logits)
        self.settle()
        return margins

    def note(self, rows: Tensor, points: Tensor, logits: Tensor) -> Tensor:
        """Keep any better points, and return the margins. An example may be in `rows` several times."""
        margins, lanes = self.shortfall(logits, self.batch.labels[rows]), len(rows)
        lowest = self.margin.scatter_reduce(0, rows, margins, "amin")
        wins = (margins < self.margin[rows]) & (margins == lowest[rows]) & self.standing[rows]
        # Of several equally good points for one example, the first is kept.
        winner = torch.full_like(self.batch.labels, lanes)
        winner.scatter_reduce_(0, rows, torch.arange(lanes, device=rows.device).where(wins, lanes), "amin")
        improved = winner < lanes
        if self.patience == 1:
            examples = improved.nonzero()[:, 0]
            self.best.index_copy_(0, examples, points.index_select(0, winner[examples]))
        else:
            self.best[rows] = points[winner[rows] % lanes].where(improved[rows].view(-1, 1, 1, 1), self.best[rows])
        self.margin = lowest
        self._hopeful |= improved & (lowest <= 0)
        return margins

    def settle(self) -> None:
        """Check the best points that have come to look like errors."""
        self.confirm(self._hopeful.nonzero()[:, 0])
        self._hopeful.zero_()

    def confirm(self, rows: Tensor) -> None:
        """Retire those of these examples whose best point fools the real model."""
        if not len(rows):
            return
        if self.threat.target is None:
            self.standing[rows] &= ~self.model.fooled(self.best[rows], self.batch.labels[rows])
        else:
            self.standing[rows] &= self.model.fooled(self.best[rows], torch.full_like(rows, self.threat.target))
