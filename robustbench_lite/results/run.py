"""The stored outcome of one run of a suite. docs/architecture.md describes the format."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt

from robustbench_lite.contract.errors import InputError
from robustbench_lite.store.files import Arrays, key_of, pack, unpack

FORMAT = 1
MANIFEST = "run.json"

Mask = NDArray[np.bool_]


class EntryRecord(BaseModel):
    label: str
    model: str
    defense: str = ""
    weights_sha256: str = ""
    fingerprint: str = ""
    classes: int = 0
    examples: NonNegativeInt = 0
    """How many clean predictions are stored."""


class Cell(BaseModel):
    """One attack at one eps on one entry."""

    entry: NonNegativeInt
    attack: str
    knowledge: str
    """adaptive, oblivious, transfer or fooling."""
    source: str = ""
    norm: str
    eps: float
    target: int | None = None
    examples: NonNegativeInt
    direct: bool = True
    """The attack was made on this very entry, defenses included."""
    strong: bool = False
    one_step: bool = False
    black_box: bool = False
    flags: list[str] = []
    metrics: dict[str, float] = {}
    forwards: int = 0
    backwards: int = 0
    seconds: float = 0.0
    error: str = ""
    """If set, the cell failed and has no predictions."""

    @property
    def title(self) -> str:
        notes = [f"from {self.source}" if self.source else "oblivious" if self.knowledge == "oblivious" else ""]
        notes += [] if self.target is None else [f"target {self.target}"]
        return f"{self.attack} [{', '.join(filter(None, notes))}]" if any(notes) else self.attack

    @property
    def measures_robustness(self) -> bool:
        return self.knowledge != "fooling"


class Manifest(BaseModel):
    format: int = FORMAT
    suite: str
    description: str = ""
    suite_file: str = ""
    command: str = ""
    seed: int = 0
    metrics: list[str] = []
    dataset: str
    digests: dict[int, str]
    """For each number of examples that a cell used, the hash of those images and labels."""
    versions: dict[str, str] = {}
    device: str = ""
    entries: list[EntryRecord]
    cells: list[Cell]
    records: str = ""


class Run:
    """`arrays` has `labels` and `names`, then `clean` and `predictions`, joined over the entries and the cells.

    It may also have `gallery/CELL/...`, `fitted/CELL` and `trace/ENTRY`.
    """

    def __init__(self, manifest: Manifest, arrays: Arrays, origin: str = "") -> None:
        self.manifest, self.arrays, self.origin = manifest, arrays, origin
        self.entries, self.cells, self.labels = manifest.entries, manifest.cells, arrays["labels"]
        self._clean = _split(arrays["clean"], (entry.examples for entry in self.entries))
        self._predictions = _split(arrays["predictions"], (0 if cell.error else cell.examples for cell in self.cells))
        self.cells_of: list[list[int]] = [[] for _ in self.entries]
        for index, cell in enumerate(self.cells):
            self.cells_of[cell.entry].append(index)

    @cached_property
    def slot(self) -> str:
        """The same for two runs that measure the same things."""
        return key_of(self.manifest.digests, sorted(map(str, self.coverage)))[:12]

    @cached_property
    def coverage(self) -> set[tuple[object, ...]]:
        digests, seed = self.manifest.digests, self.manifest.seed
        return {(self.entries[c.entry].label, c.title, c.norm, c.eps, digests[c.examples], seed) for c in self.cells}

    def clean_predictions(self, entry: int) -> NDArray[Any]:
        return self._clean[entry]

    def predictions(self, cell: int) -> NDArray[Any]:
        return self._predictions[cell]

    def clean(self, entry: int) -> Mask:
        return self._clean[entry] == self.labels[: len(self._clean[entry])]

    def right(self, cell: int) -> Mask:
        """Where the attacked image was classified correctly."""
        return self._predictions[cell] == self.labels[: len(self._predictions[cell])]

    def survivors(self, cell: int) -> Mask:
        """Where both the clean and the attacked image were classified correctly."""
        right = self.right(cell)
        return right & self.clean(self.cells[cell].entry)[: len(right)]

    def to_files(self) -> dict[str, bytes]:
        """The manifest comes last, and names its records by their hash, so the pair is never seen half replaced."""
        records = pack(self.arrays, compress=True)
        manifest = self.manifest.model_copy(update={"records": _records_name(records)}).model_dump(
            exclude_defaults=True
        )
        lines = [f" {json.dumps(key)}: {_dumped(value)}" for key, value in ({"format": FORMAT} | manifest).items()]
        return {manifest["records"]: records, MANIFEST: ("{\n" + ",\n".join(lines) + "\n}\n").encode()}

    @classmethod
    def from_files(cls, read: Callable[[str], bytes], origin: str) -> Run:
        try:
            content = json.loads(read(MANIFEST))
            if content["format"] > FORMAT:
                raise InputError(
                    f"{origin} is in results format {content['format']}, which is newer than this version's "
                    f"({FORMAT}). Upgrade robustbench-lite."
                )
            manifest = Manifest.model_validate(content)
            records = read(Path(manifest.records).name)
            if _records_name(records) != manifest.records:
                raise ValueError(f"{manifest.records} does not match its hash")
            run = cls(manifest, unpack(records), origin)
            _ = run.coverage
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"The stored run {origin} is damaged: {error}. Run its suite again, or delete it."
            ) from error
        return run


def _records_name(records: bytes) -> str:
    return f"records-{hashlib.sha256(records).hexdigest()[:16]}.npz"


def _dumped(value: object) -> str:
    # One entry or cell to a line, so that a pull request's diff can be read.
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
    return json.dumps(value)


def _split(joined: NDArray[Any], lengths: Iterable[int]) -> list[NDArray[Any]]:
    ends = np.cumsum([0, *lengths])
    if ends[-1] != len(joined):
        raise ValueError("its records do not match its manifest")
    return np.split(joined, ends[1:-1])
