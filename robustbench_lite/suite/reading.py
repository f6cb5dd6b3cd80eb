"""Reading a suite file, and adding what the command line asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.suite import grid
from robustbench_lite.suite.document import MAX_BYTES, Document, Location
from robustbench_lite.suite.grid import Column, Row
from robustbench_lite.suite.schema import Ref, SuiteSchema, UnknownKey
from robustbench_lite.suite.specs import read_chain, read_entry


@dataclass
class Suite:
    settings: SuiteSchema
    folder: Path
    document: Document
    dataset: Ref
    rows: list[Row] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)

    @contextmanager
    def at(self, location: Location | None, *parts: str | int) -> Iterator[None]:
        """Give the input errors raised inside the file and line of `location`."""
        try:
            yield
        except InputError as error:
            if location is None:
                raise
            key = (error.key,) if isinstance(error, UnknownKey) else ()
            raise self.document.error((*location, *parts, *key), str(error)) from error

    def select(self, names: Sequence[str]) -> list[Row]:
        """The rows with these labels; all rows if there are none."""
        known = {name for row in self.rows for name in row.names}
        for name in names:
            if name not in known:
                raise InputError(f"No entry is labelled '{name}'. {nearest(name, known)}")
        return [row for row in self.rows if not names or not row.names.isdisjoint(names)]


def read_suite(path: Path, data: Path | None = None, models: Sequence[str] = (), defenses: Sequence[str] = ()) -> Suite:
    try:
        with path.open("rb") as file:
            document = Document(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read the suite {path}: {error.strerror}.") from error
    settings = _validated(document)
    dataset = settings.dataset
    if data is not None:
        dataset = Ref.model_construct(name=dataset.name, params=dataset.params | {"path": str(data.resolve())})
    suite = Suite(settings, path.resolve().parent, document, dataset)
    _expand(suite, models, defenses)
    return suite


def _validated(document: Document) -> SuiteSchema:
    if not isinstance(document.value, dict):
        raise document.error((), "A suite is a mapping with `name`, `dataset`, `entries` and `tests`.")
    try:
        return SuiteSchema.model_validate(document.value)
    except ValidationError as error:
        first = error.errors()[0]
        location, cause = first["loc"], first.get("ctx", {}).get("error")
        key = next((part for part in reversed(location) if isinstance(part, str)), "")
        if isinstance(cause, InputError):
            message = str(cause)
            location += (cause.key,) if isinstance(cause, UnknownKey) else ()
        elif first["type"] == "missing":
            message = f"'{key}' is missing."
        elif first["type"] == "model_type":
            message = f"'{key}' cannot be {first['input']!r}: it needs keys and values, or a plugin's name."
        else:
            message = f"'{key}' cannot be {first['input']!r}: {first['msg']}."
        raise document.error(location, message) from error


def _expand(suite: Suite, models: Sequence[str], defenses: Sequence[str]) -> None:
    for index, entry in enumerate(suite.settings.entries):
        with suite.at(("entries", index)):
            suite.rows += grid.rows_of(entry, suite.folder, ("entries", index))
            grid.check_size(len(suite.rows))
    added = [row for spec in models for row in grid.rows_of(read_entry(spec), Path.cwd(), None)]
    to_defend = added or _bare_rows(suite.rows)
    for spec in defenses:
        added = added + [new for row in to_defend for new in grid.defended(row, read_chain(spec))]
    present = {(row.label, row.subject.defense_text) for row in suite.rows}
    suite.rows += [row for row in added if (row.label, row.subject.defense_text) not in present or row.subject.mean]
    if twin := grid.repeated_label(suite.rows):
        with suite.at(twin.location):
            raise InputError(f"Two entries are labelled '{twin.label}'. Give one a `label` of its own.")
    cells = 0
    for index, test in enumerate(suite.settings.tests):
        with suite.at(("tests", index)):
            columns = list(grid.columns_of(test, ("tests", index)))
            cells += len(columns) * len(test.eps) * len(suite.rows) * max(1, len(test.source))
            grid.check_size(cells)
        suite.columns += columns
        for key in ("only", "source"):
            with suite.at(("tests", index), key):
                suite.select(getattr(test, key))
    for index, gate in enumerate(suite.settings.gates):
        with suite.at(("gates", index)):
            suite.select(gate.entry)
            if gate.eps and not any(t.norm == gate.norm and gate.eps in t.eps for t in suite.settings.tests):
                raise InputError(f"No test runs at {gate.norm} eps {gate.eps:g}, so this gate has nothing to check.")


def _bare_rows(rows: Sequence[Row]) -> list[Row]:
    """One row for each model in the suite, without its defenses."""
    bare = {row.subject.bare: Row(str(row.subject.model), row.subject.bare) for row in rows}
    return list((bare | {row.subject: row for row in rows if not row.subject.defenses}).values())
