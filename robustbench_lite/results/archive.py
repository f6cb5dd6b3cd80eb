"""Runs on disk: DIR/<suite>/runs/<slot>/, with the tables of the current one in DIR/<suite>/."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from robustbench_lite.contract.errors import InputError, RunError
from robustbench_lite.results.run import MANIFEST, Run
from robustbench_lite.store.files import file_name, write_whole

_CURRENT = "runs/current"


def load_run(folder: Path) -> Run:
    return Run.from_files(lambda name: (folder / name).read_bytes(), str(folder))


def find_runs(folder: Path) -> list[Run]:
    """Every run in or below `folder`."""
    return [load_run(manifest.parent) for manifest in _manifests(folder)]


def current_runs(folder: Path) -> list[Run]:
    """As `find_runs`, but for each suite only the run that its tables show, unless `folder` is a run's own."""
    places = [manifest.parent for manifest in _manifests(folder)]
    return [
        load_run(place) for place in places if place == folder or _current_slot(place.parents[1]) in (place.name, None)
    ]


def suite_folder(out: Path, suite: str) -> Path:
    return out / _plain_or_safe(suite)


def publish(run: Run, records: Mapping[str, bytes], tables: Mapping[str, bytes], out: Path) -> Path:
    """Store a run, and return the folder that got its tables. They never replace those of a larger run."""
    home = suite_folder(out, run.manifest.suite)
    slot = home / "runs" / run.slot
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / ".lock"):
            earlier = _readable_runs(home)
            shown = next((old for old in earlier if Path(old.origin).name == _current_slot(home)), None)
            for name, content in records.items():
                write_whole(slot / name, content)
            for stale in set(slot.glob("records-*.npz")) - {slot / name for name in records}:
                stale.unlink()
            place = slot if shown is not None and _is_part_of(run, shown) else home
            shutil.rmtree(place / "perturbations", ignore_errors=True)
            for name, content in tables.items():
                write_whole(place / name, content)
            if place == home:
                write_whole(home / _CURRENT, run.slot + "\n")
            for old in earlier:
                if old.coverage < run.coverage and not any(cell.error for cell in run.cells):
                    shutil.rmtree(old.origin)
    except OSError as error:
        raise RunError(f"Cannot write to {home}: {error.strerror}. The work is cached; give another --out.") from error
    return place


def _plain_or_safe(suite: str) -> str:
    plain = suite[0].isalnum() and len(suite.encode()) < 100 and all(c.isalnum() or c in "-_. +" for c in suite)
    return suite if plain and not suite.endswith((".html", ".css", ".js", ".")) else file_name(suite)


def _is_part_of(run: Run, shown: Run) -> bool:
    return len(run.labels) < len(shown.labels) and np.array_equal(run.labels, shown.labels[: len(run.labels)])


def _manifests(folder: Path) -> list[Path]:
    if not (found := sorted(folder.rglob(MANIFEST))):
        raise InputError(f"There are no stored results in {folder}. Make some with: rbl evaluate SUITE --out {folder}")
    return found


def _current_slot(home: Path) -> str | None:
    return (home / _CURRENT).read_text().strip() if (home / _CURRENT).is_file() else None


def _readable_runs(home: Path) -> list[Run]:
    runs = []
    for manifest in home.glob(f"runs/*/{MANIFEST}"):
        with suppress(InputError):  # A damaged or newer run is left as it is.
            runs.append(load_run(manifest.parent))
    return runs
