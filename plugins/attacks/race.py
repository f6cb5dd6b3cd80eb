"""The cascade's bookkeeping: which examples, and which rival classes, are still worth effort.

Every statistic is a ratio taken within one example. So nothing depends on the scale of the logits, on eps, or on
the other examples in the batch.
"""

import torch
from torch import Tensor

from .boundary import walk_boundary
from .descent import StepRule, descend
from .hunt import Hunt
from .losses import leads, margin, pair_margin
from .momentum import SOFTNESS
from .square import search_squares

RIVALS = 9
# Below this cosine between the gradients at the image and at its best point, gradients say little about the ball.
_RUGGED = 0.5
# Below this cosine between the true and the smoothed gradient, much of the model lies behind closed units.
_GATED = 0.85


class Race:
    def __init__(self, hunt: Hunt) -> None:
        self.hunt = hunt
        batch, everyone = hunt.batch, hunt.rows()
        logits = hunt.model.logits(batch.images)
        self._clean_margin = hunt.record(everyone, batch.images, logits)
        self._clean_leads = leads(logits, batch.labels)
        self.rugged = torch.zeros_like(hunt.standing)
        self._stream = 0

    def probe(self) -> None:
        """Mark the standing examples whose gradients mislead."""
        hunt, rows = self.hunt, self.hunt.rows()
        if len(rows):
            labels = hunt.batch.labels[rows]
            # The same rival at both ends, or a mere change of rival would look like ruggedness.
            rivals = self._clean_leads[rows].argmin(1)
            ends = [
                hunt.model.gradient(at[rows], pair_margin, labels, rivals)[1] for at in (hunt.batch.images, hunt.best)
            ]
            self.rugged[rows] = _cosine(*ends) < _RUGGED
            if hunt.threat.norm == "l2":
                # Here a few pixels can move far, and open units that the gradient does not see at either end.
                soft = hunt.model.gradient(hunt.batch.images[rows], pair_margin, labels, rivals, softness=SOFTNESS)[1]
                self.rugged[rows] |= _cosine(ends[0], soft) < _GATED

    def choose_rivals(self) -> None:
        """Keep the classes that have come closest, at the image or at its best point."""
        hunt, rows = self.hunt, self.hunt.rows()
        closest = self._clean_leads.clone()
        if len(rows):
            closest[rows] = closest[rows].minimum(leads(hunt.model.logits(hunt.best[rows]), hunt.batch.labels[rows]))
        self._leads, self._rivals = closest.topk(min(RIVALS, closest.shape[1] - 1), largest=False)
        self._first_leads = self._leads.clone()

    def within(self, reach: float, among: Tensor) -> Tensor:
        """The standing examples whose margin is under `reach` times the drop so far."""
        return (self._near(self.hunt.margin[:, None], reach)[:, 0] & among).nonzero()[:, 0]

    def run(self, rule: StepRule, rows: Tensor, start: Tensor, exact: bool = False) -> None:
        """Lower the margin of `rows` over whichever class is closest, from their points in `start`."""
        descend(self.hunt, rows, lambda lanes: start[rows[lanes]], rule, margin, exact=exact)

    def run_pairs(
        self, rule: StepRule, reach: float, among: Tensor, scatter: bool = False, most: int = RIVALS, walk: int = 0
    ) -> None:
        """One descent for each pair of an example and one of its `most` closest rivals that is within `reach`.

        It starts at the image; with `scatter`, at a random corner; with `walk`, that many steps along the boundary.
        """
        hunt = self.hunt
        near = self._near(self._leads, reach, self._first_leads - self._leads) & among[:, None]
        rows, ranks = near[:, :most].nonzero().T
        self._stream += RIVALS

        def start(lanes: Tensor) -> Tensor:
            batch = hunt.batch[rows[lanes]]
            if walk:
                return walk_boundary(hunt.model, batch, hunt.threat, self._rivals[rows[lanes], ranks[lanes]], walk)
            if not scatter:
                return batch.images
            corner = hunt.threat.steepest(batch.rand(self._stream + ranks[lanes]) - 0.5)
            return hunt.threat.project(batch.images + hunt.threat.eps * corner, batch.images)

        lowest = descend(hunt, rows, start, rule, pair_margin, (self._rivals[rows, ranks],))
        self._leads[rows, ranks] = self._leads[rows, ranks].minimum(lowest)

    def polish(self, rule: StepRule, rows: Tensor) -> None:
        """Small steps from the best points, in float32: low precision blurs the last of a margin."""
        hunt = self.hunt
        if len(rows):
            start = hunt.best.clone()
            # The lowest of many low-precision margins is too low, so it is measured again.
            hunt.margin[rows] = torch.inf
            self.run(rule, rows, start, exact=True)

    def run_squares(self, rows: Tensor, queries: int, coverage: float) -> None:
        """Random search in small windows, from the best points."""
        if len(rows):
            numbered = range(self._stream * 1000, self._stream * 1000 + queries)
            self._stream += -(-queries // 1000)
            search_squares(self.hunt, rows, self.hunt.best[rows], numbered, lambda _: coverage, exact=True)

    def _near(self, margins: Tensor, reach: float, own_drop: Tensor | None = None) -> Tensor:
        drop = (self._clean_margin - self.hunt.margin)[:, None].clamp(min=own_drop if own_drop is not None else 0)
        # With no drop at all there is nothing to measure against, so the example stays in the race.
        return ((margins <= reach * drop) | (drop <= 0)) & self.hunt.standing[:, None]


def _cosine(*gradients: Tensor) -> Tensor:
    first, second = (g.flatten(1) / g.flatten(1).abs().amax(1, keepdim=True).clamp_min(1e-37) for g in gradients)
    return torch.cosine_similarity(first, second)
