"""From the names of a model and its defenses to modules."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import Defense, Model
from robustbench_lite.engine.isolation import set_eval
from robustbench_lite.loading.exported import load_exported
from robustbench_lite.loading.training import trained
from robustbench_lite.loading.user_code import find_callable, fresh_imports
from robustbench_lite.loading.weights import load_weights
from robustbench_lite.registry import installed, load_target, plugin_named
from robustbench_lite.suite.parameters import bind
from robustbench_lite.suite.schema import Ref
from robustbench_lite.suite.specs import read_ref


def load_model(spec: str | dict[str, Any], weights: str | Path | None = None) -> Any:
    """A model, named as in a suite, in eval mode."""
    with fresh_imports(Path.cwd()):
        return build_model(read_ref(spec), Path.cwd(), None if weights is None else str(weights))


def builder(ref: Ref, folder: Path) -> Callable[[], Any]:
    """What makes the model, with its parameters checked, before any weights are loaded."""
    if (plugin := plugin_named(installed(), Model, ref.name)) is not None:
        member = [ref.name.partition(":")[2]] if plugin.family else []
        build = load_target(plugin)
        return partial(build, *member, **bind(build, ref, folder, len(member)))
    if ref.name.lower().endswith(".pt2"):
        return partial(load_exported, folder / Path(ref.name).expanduser())
    found = find_callable(ref.name, folder)
    if not isinstance(found, type) and (isinstance(found, nn.Module) or hasattr(found, "predict")):
        return lambda: found
    if not callable(found):
        raise InputError(f"'{ref.name}' is a {type(found).__name__}. Name a function or class that makes the model.")
    return partial(found, **bind(found, ref, folder, 0))


def build_model(ref: Ref, folder: Path, weights: str | None) -> Any:
    build, plugin = builder(ref, folder), plugin_named(installed(), Model, ref.name)
    file = folder / Path(weights).expanduser() if weights else plugin.weights if plugin else None
    if file is None and plugin is not None and plugin.recipe and plugin.dataset:
        return trained(build, load_target(plugin, plugin.recipe), plugin.dataset, str(ref))
    model = build()
    if isinstance(model, nn.Module):
        set_eval(model)
    if file is not None:
        if not isinstance(model, nn.Module):
            raise InputError(f"'{ref.name}' is no nn.Module, so it cannot take `weights`.")
        load_weights(model, file)
    return model


def wrapper(ref: Ref, folder: Path) -> Callable[[nn.Module], Any]:
    """What applies the defense, with its parameters checked."""
    plugin = plugin_named(installed(), Defense, ref.name)
    wrap = find_callable(ref.name, folder) if plugin is None else load_target(plugin)
    return partial(wrap, **bind(wrap, ref, folder, 1))


def defend(model: nn.Module, defenses: Sequence[Ref], folder: Path) -> nn.Module:
    """The first defense sees the images first."""
    for ref in reversed(defenses):
        model = wrapper(ref, folder)(model)
        if not isinstance(model, nn.Module):
            raise InputError(f"The defense '{ref.name}' must return an nn.Module, not a {type(model).__name__}.")
    return model
