"""Importing users' code afresh, and noting every file that it depends on."""

import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.store.cache import cache_folder

_OURS = ("robustbench_lite", "robustbench_lite_plugins", "__main__", "__mp_main__")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
_watchers: list[set[str]] = []


@contextmanager
def fresh_imports(folder: Path) -> Iterator[set[str]]:
    """Inside, modules that are not installed libraries are read again from source.

    Yields the set of such modules' files, and of any other files that were read, as it grows.
    """
    _listen()
    invalidate_caches()
    callers = _take_users_modules()
    files: set[str] = set()
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(0, _SourceFinder)
    _watchers.append(files)
    try:
        yield files
    finally:
        _watchers.pop()
        sys.meta_path.remove(_SourceFinder)
        files -= {
            vars(module).get("__file__") for name, module in list(sys.modules.items()) if name.startswith(_OURS[0])
        }
        # What an earlier call loaded gives way to the new reading; what the caller imported comes back.
        for name, module in callers.items():
            if name not in sys.modules or not isinstance(module.__loader__, _SourceLoader):
                sys.modules[name] = module
        sys.path.remove(str(folder))
        # A model may import a neighbour only when it runs.
        if str(folder) not in sys.path and any(file.startswith(str(folder)) for file in files):
            sys.path.append(str(folder))


def find_callable(name: str, folder: Path) -> Callable[..., Any]:
    """'file.py:callable' or 'package.module:callable'."""
    source, _, attribute = name.rpartition(":")
    try:
        module = _import_file(folder / Path(source).expanduser()) if source.endswith(".py") else import_module(source)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot load '{name}': there is no module '{error.name}'.") from error
    except SyntaxError as error:
        raise InputError(f"Cannot load '{name}': {error}") from error
    try:
        found: Any = reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        defined = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{source} has no '{attribute}'. {nearest(attribute, defined)}") from error
    return found


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    for neighbourhood in map(str, (path.parent, root)):
        if neighbourhood not in sys.path:
            sys.path.append(neighbourhood)
    if len(parts) > 1:
        return import_module(".".join(parts))
    # A file called types.py or torch.py must not replace the library of that name.
    name = f"_rbl_{path.stem}"
    spec = spec_from_file_location(name, path, loader=_SourceLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(path.parent))
    return module


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit that keeps the file's size and falls in the same second.
        return self.source_to_code(self.get_data(self.path), self.path)


class _SourceFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not _SourceFinder and (spec := finder.find_spec(name, path, target)) is not None:
                if isinstance(spec.loader, SourceFileLoader) and _is_users(name, spec.origin):
                    spec.loader = _SourceLoader(name, spec.loader.path)
                return spec
        return None


def _take_users_modules() -> dict[str, ModuleType]:
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {name: sys.modules.pop(name) for name, file in files.items() if _is_users(name, file)}


def _is_users(name: str, file: object) -> bool:
    if not (isinstance(file, str) and file.endswith(".py") and Path(file).is_absolute()):
        return False
    return name.partition(".")[0] not in _OURS and not file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    named = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages(), *named


@cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _watchers and event == "open" and isinstance(arguments[0], str | Path) and arguments[1] in ("r", "rb"):
            file = str(Path(arguments[0]).absolute())
            if not file.startswith((*_library_folders(), *_SYSTEM, *ignored)) and not file.endswith(".pyc"):
                for files in _watchers:
                    files.add(file)

    ignored = (str(cache_folder()), str(Path(__file__).parents[1]) + "/")
    sys.addaudithook(note)
