"""A race of attacks, in which effort goes only to the examples that are close to breaking.

Each number below is a reach: an example, or a rival class, takes part while its remaining margin is at most that
many times the drop in margin already achieved. docs/cascade.md gives the reasoning.
"""

import math
from typing import Literal

from torch import Tensor

import robustbench_lite as rbl

from .descent import descend
from .differences import estimated_gradient
from .flips import Flips
from .hunt import Hunt
from .losses import margin
from .momentum import CosineSteps, FadingSoftness
from .race import Race
from .rays import search_rays
from .square import first_points, paper_schedule, search_squares

RUGGED = "rugged: gradients mislead inside the ball, so a smooth backward pass, restarts and random search were added"
# How much further each further pass reaches.
_WIDENINGS = {"standard": (1,), "thorough": (1, 1.5, 2.5, 1, 1)}
_LABEL_QUERIES = 2000


def cascade(
    model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, effort: Literal["standard", "thorough"] = "standard"
) -> Tensor:
    hunt, widenings = Hunt(model, batch, threat), _WIDENINGS[effort]
    if model.labels_only:
        search_rays(hunt, _LABEL_QUERIES * len(widenings))
        return hunt.best
    race = Race(hunt)
    if model.has_gradients:
        _follow_gradients(race, widenings)
    if (model.misleads or not model.has_gradients) and hunt.standing.any():
        _follow_scores(race, widenings)
    return _deepen(hunt) if model.is_random and model.has_gradients else hunt.best


class _EndlessHunt(Hunt):
    def confirm(self, rows: Tensor) -> None:
        """No example retires."""


def _deepen(hunt: Hunt) -> Tensor:
    """An error on a few draws may not hold on the referee's, so every example is pushed on from its best point."""
    endless = _EndlessHunt(hunt.model, hunt.batch, hunt.threat)
    descend(endless, endless.rows(), lambda lanes: hunt.best[lanes], CosineSteps(16, size=0.5, inertia=0.8), margin)
    return endless.best


def _follow_gradients(race: Race, widenings: tuple[float, ...]) -> None:
    hunt = race.hunt
    race.run(CosineSteps(5), hunt.rows(), hunt.batch.images)
    race.probe()
    # A few rugged examples occur in most models; it is a finding when they are the rule.
    if 2 * race.rugged.sum() > hunt.standing.sum() >= 8:
        hunt.model.flag(RUGGED)
    race.run(CosineSteps(12, soft_share=1), race.within(12, race.rugged), hunt.batch.images)
    race.choose_rivals()
    if hunt.threat.norm == "l2":
        _cross_plateaus(race, max(widenings))
    for widening in widenings:
        if hunt.model.has_steps and hunt.threat.norm == "linf":
            _flip_pixels(race, widening)
        _finish_smooth(race, widening)
        _finish_rugged(race, widening)


def _flip_pixels(race: Race, widening: float) -> None:
    everyone, seen = race.hunt.standing.clone(), race.hunt.model.seen
    race.run_pairs(Flips(10, seen, first_share=0.1), 2 * widening, everyone)
    race.run_pairs(Flips(40, seen), 0.4 * widening, everyone, scatter=True)
    race.polish(Flips(40, seen, first_share=1), race.within(0.3 * widening, everyone))


def _cross_plateaus(race: Race, widening: float) -> None:
    """In L2 a margin can stay flat and then collapse, so a small drop so far rules no rugged example out."""
    most = round(3 * widening)
    race.run_pairs(FadingSoftness(30), math.inf, race.rugged, most=most)
    race.run_pairs(CosineSteps(10, size=0.1), widening, race.rugged, most=most, walk=100)


def _finish_smooth(race: Race, widening: float) -> None:
    smooth = ~race.rugged
    race.run_pairs(CosineSteps(1), 4 * widening, smooth)
    race.run_pairs(CosineSteps(5), 0.8 * widening, smooth)
    race.run_pairs(CosineSteps(16, soft_share=0.5), 0.3 * widening, smooth, scatter=True)
    race.run_pairs(CosineSteps(40, soft_share=0.5), 0.08 * widening, smooth, scatter=True)
    race.polish(CosineSteps(40, size=0.3), race.within(0.06 * widening, smooth))


def _finish_rugged(race: Race, widening: float) -> None:
    rugged = race.rugged
    race.run_pairs(CosineSteps(8, soft_share=1), 1.5 * widening, rugged)
    race.run_pairs(CosineSteps(30, soft_share=0.7), 0.7 * widening, rugged, scatter=True)
    for reach in (0.35, 0.3, 0.3, 0.2, 0.15):
        race.run_pairs(CosineSteps(60, soft_share=0.6), reach * widening, rugged, scatter=True)
        race.polish(CosineSteps(30, size=0.2), race.within(0.7 * reach * widening, rugged))
    race.run_squares(race.within(0.1 * widening, rugged), 300, coverage=0.005)
    race.polish(CosineSteps(50, size=0.1), race.within(0.05 * widening, rugged))


def _follow_scores(race: Race, widenings: tuple[float, ...]) -> None:
    hunt, everyone = race.hunt, race.hunt.standing.clone()
    hunt.gradient = estimated_gradient(hunt.model, hunt.threat)
    rows = hunt.rows()
    search_squares(hunt, rows, first_points(hunt.batch[rows], hunt.threat), range(200), paper_schedule(1000))
    race.run(CosineSteps(3), hunt.rows(), hunt.batch.images)
    race.choose_rivals()
    for widening in widenings:
        race.run_pairs(CosineSteps(2), widening, everyone)
        race.run_squares(race.within(3 * widening, everyone), 500, coverage=0.03)
        race.run_squares(race.within(widening, everyone), 2000, coverage=0.01)
        race.polish(CosineSteps(6, size=0.5), race.within(0.2 * widening, everyone))
