"""Hashes of code, for cache keys."""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from robustbench_lite.contract.plugins import Plugin
from robustbench_lite.store.files import key_of

_LIBRARIES = ("robustbench-lite", "torch", "torchvision", "numpy", "pillow")


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _file_digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def package_digest(target: str) -> str:
    """A hash of all the files in the top-level package of 'package.module:function'; empty for a file's path."""
    source = target.rpartition(":")[0]
    top = source.partition(".")[0]
    spec = find_spec(top) if top.isidentifier() and not source.endswith(".py") else None
    if spec is None:
        return ""
    if spec.submodule_search_locations is None or spec.origin is None:
        return file_digest(Path(spec.origin)) if spec.has_location and spec.origin else ""
    files = sorted(Path(spec.origin).parent.rglob("*"))
    return key_of([file_digest(f) for f in files if f.is_file() and f.suffix not in (".pyc", ".so")])


def plugin_digest(plugin: Plugin) -> str:
    return key_of(plugin.target, package_digest(plugin.target), versions(plugin.needs))


def core_digest() -> str:
    return key_of(package_digest("robustbench_lite:"), versions())


@cache
def versions(names: tuple[str, ...] = _LIBRARIES) -> dict[str, str]:
    found = {}
    for name in names:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "absent"
    return found
