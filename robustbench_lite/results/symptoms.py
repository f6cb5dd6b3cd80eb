"""The classic signs that an evaluation has gone wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.contract import flags

# A difference counts when it is this many standard errors of a paired test.
_CLEAR = 3
_MIN_EXAMPLES = 20

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Trial:
    """One attack on one model, in one norm."""

    attack: str
    eps: float
    right: Mask
    """Per example, whether the attacked image was classified correctly."""
    one_step: bool
    white_box: bool
    indirect: bool = False


def symptoms(clean: Mask, classes: int, trials: Sequence[Trial]) -> list[list[str]]:
    """The flags of each trial."""
    found = [[flags.LABEL_LEAKING] if _clearly_fewer(clean, trial.right) else [] for trial in trials]
    for (index, weak), (_, other) in permutations(enumerate(trials), 2):
        if weak.indirect or not weak.white_box or not 0 < other.eps <= weak.eps:
            continue
        if other.eps < weak.eps:
            flag = flags.RISES_WITH_EPS if (other.attack, other.white_box) == (weak.attack, True) else None
        elif not other.white_box:
            flag = None if weak.one_step else flags.BLACK_BOX_WINS
        else:
            flag = flags.ONE_STEP_WINS if other.one_step and not weak.one_step else None
        if (
            flag
            and flag not in found[index]
            and _clearly_fewer(*(clean[: len(t.right)] & t.right for t in (other, weak)))
        ):
            found[index].append(flag)
    return [near_chance(clean, classes) + own for own in found]


def near_chance(clean: Mask, classes: int) -> list[str]:
    chance = 1 / classes
    return [flags.NEAR_CHANCE] if len(clean) >= _MIN_EXAMPLES and clean.mean() < chance + 0.15 * (1 - chance) else []


def _clearly_fewer(first: Mask, second: Mask) -> bool:
    count = min(len(first), len(second))
    only_first, only_second = (first[:count] > second[:count]).sum(), (first[:count] < second[:count]).sum()
    return bool(only_second - only_first > _CLEAR * np.sqrt(only_first + only_second))
