"""Finished work, kept under a hash of all that decides it."""

import os
import tempfile
import time
from pathlib import Path

import platformdirs

from robustbench_lite.contract.errors import RunError
from robustbench_lite.store.files import Arrays, pack, unpack, write_whole

SECTIONS = ("records", "weights", "downloads")
_CURE = "Set RBL_CACHE to a folder that can be written"


def cache_folder() -> Path:
    return Path(os.environ.get("RBL_CACHE") or platformdirs.user_cache_path("robustbench-lite")).absolute()


def writable_folder(section: str) -> Path:
    folder = cache_folder() / section
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RunError(f"Cannot write to the cache at {folder}: {error.strerror}. {_CURE}.") from error
    return folder


class Cache:
    """Immutable shards. With `reuse` off it still writes them, but reads only those of this run."""

    def __init__(self, reuse: bool = True) -> None:
        self._folder, self._reuse = cache_folder() / "records", reuse
        self._written: set[str] = set()

    def get(self, key: str) -> Arrays | None:
        if not (self._reuse or key in self._written):
            return None
        try:
            return unpack(self._path(key).read_bytes())
        except Exception:  # Absent or damaged: either way the work is done again.
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        write_whole(self._path(key), pack(arrays))
        self._written.add(key)

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.npz"


def sizes() -> dict[str, int]:
    return {section: sum(file.stat().st_size for file in _files(section)) for section in SECTIONS}


def prune(days: float, sections: tuple[str, ...]) -> int:
    """Delete files written more than `days` ago, and return the bytes freed."""
    freed, cutoff = 0, time.time() - days * 86_400
    for file in (file for section in sections for file in _files(section)):
        if (status := file.stat()).st_mtime <= cutoff:
            file.unlink(missing_ok=True)
            freed += status.st_size
    return freed


def _files(section: str) -> list[Path]:
    return [file for file in (cache_folder() / section).rglob("*") if file.is_file()]
