"""What passes between the runner and its workers. None of it needs torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from robustbench_lite.store.files import Arrays
from robustbench_lite.suite.schema import Ref


@dataclass(frozen=True)
class Setting:
    """What all the work of one run has in common."""

    run_id: str
    dataset: Ref
    folder: Path
    seed: int
    gallery: int
    batch_size: int | None
    export: bool
    device: str = "cpu"
    threads: int = 0


@dataclass(frozen=True)
class Outcome:
    shards: list[Arrays]
    """One for each judge."""
    originals: NDArray[Any] | None = None
    attacked: list[NDArray[Any]] = field(default_factory=list)
    """For each eps, if the run exports its images."""
