"""From a suite's grid to units of work. This is where work that cells have in common is found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from robustbench_lite.contract.plugins import Attack
from robustbench_lite.registry import installed
from robustbench_lite.suite.grid import Column, Row, Subject
from robustbench_lite.suite.reading import Suite
from robustbench_lite.suite.schema import Ref

# About 20 s on one CPU core, in multiplications of the forward pass. It bounds what a crash can lose.
_UNIT_WORK = 1e12
_ACCELERATOR_SPEEDUP = 50
_UNIT_VALUES = 1 << 22
# Fixed sizes, so that a run with --limit shares its units with a full one.
_SIZES = (1000, 500, 250, 100, 50, 20, 8, 4)
_MIN_MULTIPLICATIONS = 200_000
JUDGES_AT_ONCE = 16


@dataclass(frozen=True)
class Profile:
    """What a worker learnt by building an entry."""

    fingerprint: str
    identity: str
    weights_digest: str
    classes: int
    multiplications: int
    values: int
    view: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """One attack on one model, over a sweep of eps. Any number of entries may be judged on its images."""

    victim: Subject
    attack: Ref = field(compare=False)
    attack_text: str
    norm: str
    target: int | None
    radii: tuple[float, ...]
    examples: int

    @property
    def plugin(self) -> Attack:
        return installed().find(Attack, self.attack.name)


@dataclass(frozen=True)
class Placement:
    """Where in the tables a job's verdicts on one entry go."""

    row: int
    job: Job
    knowledge: str
    source: str


@dataclass(frozen=True)
class Unit:
    job: Job
    judges: tuple[Subject, ...]
    start: int
    stop: int


def placements(suite: Suite, available: int) -> list[Placement]:
    numbers = {row.label: number for number, row in enumerate(suite.rows)}
    found = [
        Placement(numbers[row.label], _job(column, victim, available), knowledge, source)
        for column in suite.columns
        for row in suite.select(column.test.only)
        for victim, knowledge, source in _victims(suite, column, row)
    ]
    return sorted(dict.fromkeys(found), key=lambda placement: placement.row)


def _victims(suite: Suite, column: Column, row: Row) -> Iterator[tuple[Subject, str, str]]:
    fooling = installed().find(Attack, column.attack.name).fooling
    for source in suite.select(column.test.source) if column.test.source else ():
        yield source.subject, "fooling" if fooling else "transfer", source.label
    if not column.test.source:
        victim = row.subject.bare if column.knowledge == "oblivious" else row.subject
        yield victim, "fooling" if fooling else column.knowledge, ""


def _job(column: Column, victim: Subject, available: int) -> Job:
    test, attack = column.test, Ref.model_construct(name=column.attack.name.lower(), params=column.attack.params)
    return Job(
        victim, attack, str(attack), test.norm, column.target, tuple(test.eps), min(test.limit or available, available)
    )


def work_per_example(job: Job, profiles: Mapping[Subject, Profile], judges: int) -> float:
    plugin = job.plugin
    attacking = plugin.passes * (1 if plugin.minimal or plugin.passes == 1 else len(job.radii))
    return max(profiles[job.victim].multiplications, _MIN_MULTIPLICATIONS) * (attacking + judges * len(job.radii) / 2)


def ranges(job: Job, profiles: Mapping[Subject, Profile], accelerated: bool) -> list[tuple[int, int]]:
    # The number of judges is assumed, so that adding a defense leaves the others' records valid.
    affordable = _UNIT_WORK * (_ACCELERATOR_SPEEDUP if accelerated else 1) / work_per_example(job, profiles, 4)
    fitting = _UNIT_VALUES * (8 if accelerated else 1) / profiles[job.victim].values
    size = next((size for size in _SIZES if size <= min(affordable, fitting)), _SIZES[-1])
    return [(start, min(start + size, job.examples)) for start in range(0, job.examples, size)]
