"""Rankings: the entries that met the same examples under the same threat model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robustbench_lite.results.run import Cell, EntryRecord, Mask, Run
from robustbench_lite.results.statistics import paired_p_value
from robustbench_lite.suite.numbers import write_number

NORM_NAMES = {"linf": "L∞", "l2": "L2", "l1": "L1", "l0": "L0"}
SIGNIFICANCE = 0.05
# Two machines may disagree on this share of clean predictions, through floating-point ties.
_SAME_MODEL = 0.005


def threat_text(norm: str, eps: float) -> str:
    return f"{NORM_NAMES.get(norm, norm)} {write_number(eps)}" if eps else "clean"


def worst_case(run: Run, entry: int, norm: str, eps: float, examples: int) -> Mask | None:
    """Per example: correct when clean, and under every attack inside this ball. None if one of them failed."""
    robust = run.clean(entry)[:examples]
    for index in run.cells_of[entry]:
        cell = run.cells[index]
        if cell.measures_robustness and cell.norm == norm and cell.eps <= eps:
            if cell.error:
                return None
            robust[: cell.examples] &= run.right(index)[:examples]
    return robust if len(robust) == examples else None


@dataclass
class Standing:
    label: str
    run: Run
    index: int
    clean: Mask
    robust: Mask | None
    """None where an attack failed to run."""
    attacks: list[tuple[Cell, Mask]]
    """The cells at exactly this threat model, and the examples that survive each."""

    @property
    def entry(self) -> EntryRecord:
        return self.run.entries[self.index]

    @cached_property
    def proper(self) -> bool:
        """Whether a strong attack that knew the whole entry met all the examples."""
        return any(cell.strong and cell.direct and len(left) == len(self.clean) for cell, left in self.attacks)

    @property
    def flags(self) -> list[str]:
        return list(dict.fromkeys(flag for cell, _ in self.attacks for flag in cell.flags))

    def surviving(self, knowledge: str | None = None, one_step: bool = False) -> Mask | None:
        """The worst case over only the attacks with this knowledge, or only the white-box one-step attacks."""
        masks = [
            left
            for cell, left in self.attacks
            if len(left) == len(self.clean)
            and knowledge in (None, cell.knowledge)
            and (not one_step or (cell.one_step and not cell.black_box and not cell.source and cell.target is None))
        ]
        return np.logical_and.reduce(masks) if masks else None


@dataclass
class Board:
    suite: str
    dataset: str
    digest: str
    examples: int
    norm: str
    eps: float
    standings: list[Standing] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)

    @property
    def threat(self) -> str:
        return threat_text(self.norm, self.eps)

    @property
    def proper(self) -> bool:
        return any(standing.proper for standing in self.standings)

    @cached_property
    def ranks(self) -> list[tuple[int | None, bool]]:
        """Each standing's rank, and whether a paired test fails to separate it from the one above."""
        ranks: list[tuple[int | None, bool]] = []
        for place, (above, own) in enumerate(zip([None, *self.standings], self.standings, strict=False), 1):
            if own.robust is None:
                ranks.append((None, False))
            elif above is None or above.robust is None or above.proper != own.proper:
                ranks.append((place, False))
            else:
                equal = above.robust.sum() == own.robust.sum()
                ranks.append(
                    (ranks[-1][0] if equal else place, paired_p_value(above.robust, own.robust) >= SIGNIFICANCE)
                )
        return ranks


def boards(runs: Iterable[Run], with_clean: bool = False) -> list[Board]:
    """The properly attacked boards first. Runs merge where suite, examples and threat model match."""
    found: dict[tuple[object, ...], Board] = {}
    rivals: dict[tuple[object, ...], list[Standing]] = defaultdict(list)
    for run in runs:
        for norm, eps, examples in _threats(run, with_clean):
            key = (run.manifest.suite, run.manifest.dataset, run.manifest.digests[examples], examples, norm, eps)
            board = found.setdefault(key, Board(*key))
            for standing in _standings(run, norm, eps, examples):
                _enter(board, standing, rivals[*key, standing.label])
    for board in found.values():
        board.standings.sort(
            key=lambda s: (
                s.robust is None,
                not s.proper,
                0 if s.robust is None else -np.count_nonzero(s.robust),
                -s.clean.sum(),
                s.label,
            )
        )
    return sorted(found.values(), key=lambda b: (b.suite, not b.proper, -b.examples, b.norm != "linf", b.norm, b.eps))


def _threats(run: Run, with_clean: bool) -> Iterator[tuple[str, float, int]]:
    """Each threat model, and how many examples its strong attacks, or else all its attacks, have in common."""
    cells = defaultdict(list)
    for cell in run.cells:
        if cell.measures_robustness and cell.eps:
            cells[cell.norm, cell.eps].append(cell)
    if with_clean:
        yield "", 0.0, len(run.labels)
    for (norm, eps), own in cells.items():
        yield norm, eps, min(cell.examples for cell in [cell for cell in own if cell.strong and cell.direct] or own)


def _standings(run: Run, norm: str, eps: float, examples: int) -> Iterator[Standing]:
    for index, entry in enumerate(run.entries):
        own = [
            i for i in run.cells_of[index] if (c := run.cells[i]).measures_robustness and (c.norm, c.eps) == (norm, eps)
        ]
        failed = any(run.cells[i].error for i in own)
        if (own or not eps) and (entry.examples >= examples or failed):
            attacks = [(run.cells[i], run.survivors(i)[:examples]) for i in own if not run.cells[i].error]
            robust = worst_case(run, index, norm, eps, examples)
            yield Standing(entry.label, run, index, run.clean(index)[:examples], robust, attacks)


def _enter(board: Board, new: Standing, namesakes: list[Standing]) -> None:
    for old in namesakes:
        if old.robust is None:
            vars(old).update(vars(new) | {"label": old.label, "proper": new.proper})
            return
        if new.robust is None:
            return
        if _is_same_model(old, new):
            old.robust = old.robust & new.robust
            old.attacks, old.proper = old.attacks + new.attacks, old.proper or new.proper
            return
    if namesakes:
        board.conflicts.append(
            f"Conflict: in '{board.suite}', '{new.label}' is one model in {namesakes[0].run.origin} and another in "
            f"{new.run.origin}. Both are listed; relabel or delete one."
        )
        new.label = f"{new.label} (conflicting, {len(namesakes) + 1})"
    namesakes.append(new)
    board.standings.append(new)


def _is_same_model(old: Standing, new: Standing) -> bool:
    same_parts = (old.entry.weights_sha256, old.entry.defense) == (new.entry.weights_sha256, new.entry.defense)
    before, after = (s.run.clean_predictions(s.index)[: len(s.clean)] for s in (old, new))
    same_code = old.entry.fingerprint == new.entry.fingerprint or old.run.manifest.versions != new.run.manifest.versions
    return (
        same_parts
        and same_code
        and (old.run.manifest.seed != new.run.manifest.seed or (before != after).mean() <= _SAME_MODEL)
    )
