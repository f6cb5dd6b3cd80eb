"""What minimum-distortion attacks keep: each example's nearest error so far."""

import torch
from torch import Tensor

import robustbench_lite as rbl

from .losses import goal_margin

# An error must be this clear, as a share of the logits' range, to hold in another batch.
_CLEAR = 1e-4
_BISECTIONS = 7


class Nearest:
    def __init__(self, batch: rbl.Batch, threat: rbl.Threat) -> None:
        self._batch, self._threat = batch, threat
        self._best = batch.images.clone()
        self._size = torch.full_like(batch.labels, torch.inf, dtype=torch.float32)

    def note(self, points: Tensor, logits: Tensor) -> Tensor:
        """Keep any nearer errors, and return where the goal is reached. `logits` must be exact."""
        clear = _CLEAR * (logits.amax(1) - logits.amin(1))
        reached = goal_margin(logits, self._batch.labels, self._threat.target) < -clear
        size = self._threat.size(points - self._batch.images)
        nearer = reached & (size < self._size)
        self._best, self._size = points.where(nearer.view(-1, 1, 1, 1), self._best), size.where(nearer, self._size)
        return reached

    def finish(self, model: rbl.Oracle) -> Tensor:
        """The errors, drawn back towards their images as far as they hold, where they then lie inside the ball."""
        images, change = self._batch.images, self._best - self._batch.images
        share = torch.ones_like(images[:, :1, :1, :1])
        for halving in range(1, 1 + _BISECTIONS):
            trial = share - 0.5**halving
            points = images.addcmul(change, trial)
            share = trial.where(self.note(points, model.logits(points, exact=True)).view_as(share), share)
        return self._best.where((self._size <= self._threat.eps).view(-1, 1, 1, 1), self._batch.images)
