"""A suite with its sweeps written out: one row per defended model, one column per attack."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from robustbench_lite.contract.errors import InputError
from robustbench_lite.suite.document import Location
from robustbench_lite.suite.schema import Entry, Ref, Test

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Subject:
    """A model behind its defenses, the first of which sees the images first."""

    model: Ref
    defenses: tuple[Ref, ...] = ()
    weights: str | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    output: int | str | None = None
    folder: Path = Path()
    """Where its relative paths start."""

    @property
    def bare(self) -> Subject:
        return replace(self, defenses=())

    @property
    def defense_text(self) -> str:
        return " + ".join(map(str, self.defenses))

    def __hash__(self) -> int:
        return hash((self.model.name, self.weights, self.defense_text))


@dataclass(frozen=True)
class Row:
    label: str
    subject: Subject
    clean_accuracy: float | None = None
    names: frozenset[str] = frozenset()
    """What `only`, `source` and gates may call it."""
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Column:
    attack: Ref
    knowledge: str
    target: int | None
    test: Test
    location: Location


def rows_of(entry: Entry, folder: Path, location: Location | None) -> Iterator[Row]:
    bare = Subject(entry.model, (), entry.weights, tuple(entry.mean), tuple(entry.std), entry.output, folder)
    chains = _chains(entry.defense)
    model = f"{entry.model} [{entry.weights}]" if entry.weights else str(entry.model)
    for chain in chains:
        subject = replace(bare, defenses=chain)
        if entry.label:
            label = f"{entry.label}: {subject.defense_text}" if len(chains) > 1 else entry.label
        else:
            label = " + ".join([model, *map(str, chain)])
        yield Row(label, subject, entry.clean_accuracy, frozenset({label, entry.label or label}), location)


def defended(row: Row, defenses: Sequence[Ref]) -> Iterator[Row]:
    """The row of a bare model, behind each setting of a chain of defenses."""
    for chain in _chains(defenses):
        label = " + ".join([row.label, *map(str, chain)])
        yield Row(label, replace(row.subject, defenses=chain), names=frozenset({label}))


def columns_of(test: Test, location: Location) -> Iterator[Column]:
    attacks = _chains([Ref.model_construct(name=test.attack.name, params=test.attack.params | test.params)])
    targets: list[int | None] = [*dict.fromkeys(test.target)] or [None]
    check_size(len(attacks) * len(targets))
    for (attack,), knowledge, target in itertools.product(attacks, dict.fromkeys(test.knowledge), targets):
        yield Column(attack, knowledge, target, test, location)


def repeated_label(rows: Sequence[Row]) -> Row | None:
    counts = Counter(row.label for row in rows)
    return next((row for row in reversed(rows) if counts[row.label] > 1), None)


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"The sweeps expand past the limit of {MAX_CELLS:,} cells. Split the suite.")


def _chains(refs: Sequence[Ref]) -> list[tuple[Ref, ...]]:
    """Every combination of the listed parameter values."""
    axes = [{key: v if isinstance(v, list) else [v] for key, v in ref.params.items()} for ref in refs]
    count = math.prod(len(values) for axis in axes for values in axis.values())
    if not count:
        raise InputError("An empty list sweeps over nothing. Give at least one value.")
    check_size(count)
    settings = [
        [
            Ref.model_construct(name=ref.name, params=dict(zip(axis, values, strict=True)))
            for values in itertools.product(*axis.values())
        ]
        for ref, axis in zip(refs, axes, strict=True)
    ]
    return list(itertools.product(*settings))
