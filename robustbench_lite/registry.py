"""Finding installed plugins."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, cast

import pluggy

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.contract.plugins import API_VERSION, GROUP, KINDS, Hooks, Plugin


class Registry:
    """Every plugin that loaded. One that is broken, or that shares a name, lands in `problems` instead."""

    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.problems: list[str] = []
        self._claims: dict[tuple[str, str], list[tuple[str, Plugin]]] = defaultdict(list)
        for point in points:
            package = point.dist.name if point.dist else point.name
            try:
                for plugin in _declared_by(point):
                    self._claims[plugin.kind, plugin.name.lower()].append((package, plugin))
            except (Exception, SystemExit) as error:
                self.problems.append(f"Plugin '{point.name}' of {package} is broken: {type(error).__name__}: {error}")
        self.problems += [self._clash(*key) for key, claims in self._claims.items() if len(claims) > 1]

    def all[P: Plugin](self, kind: type[P]) -> list[tuple[str, P]]:
        """(package, plugin) pairs, by name."""
        keys = sorted(key for key in self._claims if key[0] == kind.kind)
        return [(package, cast(P, plugin)) for key in keys for package, plugin in self._claims[key]]

    def has(self, kind: type[Plugin], name: str) -> bool:
        return bool(self._matches(kind, name))

    def find[P: Plugin](self, kind: type[P], name: str) -> P:
        """The plugin called NAME, or PACKAGE/NAME. A shared name is refused: either choice might be the wrong one."""
        matches = self._matches(kind, name)
        if len(matches) > 1:
            raise InputError(self._clash(kind.kind, matches[0].name.lower()))
        if not matches:
            hint = nearest(name, (plugin.name for _, plugin in self.all(kind)))
            raise InputError(" ".join([f"Unknown {kind.kind} '{name}'.", hint, *self.problems]))
        return matches[0]

    def _matches[P: Plugin](self, kind: type[P], name: str) -> list[P]:
        wanted, _, short = name.lower().rpartition("/")
        claims = self._claims.get((kind.kind, short), [])
        return [cast(P, plugin) for package, plugin in claims if wanted in ("", package.lower())]

    def _clash(self, kind: str, name: str) -> str:
        choices = " or ".join(f"'{package}/{name}'" for package, _ in self._claims[kind, name])
        return f"Name clash: several plugins define the {kind} '{name}'. Write {choices}."


def _declared_by(point: EntryPoint) -> list[Plugin]:
    # A manager each, because pluggy's own loading stops at the first broken plugin and skips repeated names.
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(point.load(), point.name)
    manager.check_pending()
    plugins = [plugin for declared in manager.hook.register_plugins() for plugin in declared]
    if not plugins:
        raise InputError("it declares nothing; it needs a `register_plugins` function marked @rbl.hookimpl")
    for plugin in plugins:
        if not isinstance(plugin, KINDS):
            raise InputError(f"it declares {plugin!r}, which is no Model, Defense, Attack, Dataset or SuiteFile")
        if plugin.api != API_VERSION:
            older = "robustbench-lite" if plugin.api > API_VERSION else "the plugin"
            raise InputError(f"'{plugin.name}' needs plugin API {plugin.api}, not {API_VERSION}; upgrade {older}")
    return plugins


@cache
def installed() -> Registry:
    return Registry(entry_points(group=GROUP))


def plugin_named[P: Plugin](registry: Registry, kind: type[P], name: str) -> P | None:
    """The plugin behind a model's or defense's name; None if the name points at the user's own code or file."""
    family, colon, _ = name.partition(":")
    if colon and registry.has(kind, family) and getattr(plugin := registry.find(kind, family), "family", False):
        return plugin
    if colon or name.lower().endswith(".pt2"):
        return None
    if name.lower().endswith(".py"):
        raise InputError(f"Say what to call in that file, as in '{name}:build'.")
    if name.lower().endswith((".pt", ".pth", ".ckpt", ".safetensors")):
        raise InputError(
            f"'{name}' holds only weights. Name the code too, as in 'net.py:build', and give it as `weights`."
        )
    if getattr(plugin := registry.find(kind, name), "family", False):
        raise InputError(f"'{name}' is a family of models. Write '{name}:NAME'.")
    return plugin


def load_target(plugin: Plugin, target: str | None = None) -> Callable[..., Any]:
    """Import the plugin's code."""
    try:
        return resolve_name(target or plugin.target)
    except Exception as error:
        raise InputError(f"The {plugin.kind} '{plugin.name}' is broken: {type(error).__name__}: {error}") from error
