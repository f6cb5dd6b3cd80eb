"""Loading a checkpoint into a model, without running any code from it."""

import argparse
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.wrappers import Normalized

# What DataParallel and torch.compile put into keys.
_WRAPPER = re.compile(r"(?<![^.])(?:module|_orig_mod)\.")


def load_weights(model: nn.Module, path: Path) -> None:
    """`path` may end in #KEY, to choose among several sets of weights in one checkpoint."""
    name, _, key = (path.name, "", "") if path.exists() else path.name.partition("#")
    file = path.with_name(name)
    found = {place: state for place, state in _states(_read(file), "") if not key or place == key}
    if not found:
        raise InputError(f"{file} holds no state_dict{f' under the key {key!r}' if key else ''}.")
    for receiver in (model, model.model) if isinstance(model, Normalized) else (model,):
        fitting = {place: renamed for place, state in found.items() if (renamed := _renamed(state, receiver))}
        if len(fitting) > 1:
            choices = " or ".join(f"{name}#{place}" for place in fitting)
            raise InputError(f"{file} holds several sets of weights that fit. Choose one: {choices}.")
        if fitting:
            break
    try:
        receiver.load_state_dict(next(iter(fitting.values())) if fitting else max(found.values(), key=len))
    except RuntimeError as error:
        raise InputError(f"The weights in {file} do not fit the model. {' '.join(str(error).split())[:600]}") from error


def _read(file: Path) -> Any:
    if not file.is_file():
        raise InputError(f"There is no weights file {file}.")
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(file, "cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"Cannot read {file}: it is damaged, or holds pickled code, which is never run ({type(error).__name__}). "
            "Save `model.state_dict()` with torch.save or safetensors."
        ) from error


def _states(content: Any, place: str) -> Iterator[tuple[str, dict[str, Tensor]]]:
    if isinstance(content, Mapping):
        if tensors := {key: value for key, value in content.items() if isinstance(value, Tensor)}:
            yield place, tensors
        for key, value in content.items():
            yield from _states(value, f"{place}.{key}".lstrip("."))


def _renamed(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor] | None:
    """`state` under the model's own keys, if wrappers' prefixes are all that differs."""
    if state.keys() == model.state_dict().keys():
        return state
    own = {_WRAPPER.sub("", key): key for key in model.state_dict()}
    plain = {_WRAPPER.sub("", str(key)): value for key, value in state.items()}
    for given in (plain, {key.removeprefix("model."): value for key, value in plain.items()}):
        # Older checkpoints lack batch norm's counter, which has no effect in eval mode.
        missing = [key for key in own if key not in given and not key.endswith("num_batches_tracked")]
        if not missing and given.keys() <= own.keys():
            return {own[key]: value for key, value in given.items()}
    return None
