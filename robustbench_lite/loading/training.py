"""Running a training recipe, once."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import torch
from filelock import FileLock
from safetensors.torch import save
from torch import nn

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.training import Training
from robustbench_lite.engine.adapter import view_of
from robustbench_lite.engine.devices import pick_device
from robustbench_lite.engine.isolation import isolated, reseed
from robustbench_lite.loading.datasets import load_dataset
from robustbench_lite.loading.weights import load_weights
from robustbench_lite.store.cache import writable_folder
from robustbench_lite.store.digests import file_digest
from robustbench_lite.store.files import key_of, write_whole

type Recipe[M] = Callable[[M, Training], None]


def train[M: nn.Module](
    build: Callable[[], M], recipe: Recipe[M], dataset: str, name: str, seed: int, device: torch.device
) -> M:
    examples = load_dataset(dataset, "train")
    with isolated(device):
        reseed(seed, device)
        model = build().to(device)
        images = examples.images(0, len(examples.labels), view_of(model)).to(device)
        labels = torch.from_numpy(examples.labels).to(device)
        recipe(model, Training(images, labels, seed, lambda line: print(f"Training {name}: {line}", file=sys.stderr)))
    return model.cpu().eval()


def save_weights(model: nn.Module, path: Path) -> None:
    write_whole(path, save({key: value.contiguous().clone() for key, value in model.state_dict().items()}))


def trained[M: nn.Module](build: Callable[[], M], recipe: Recipe[M], dataset: str, name: str) -> M:
    """`build()`, trained by `recipe` on first use and read from the cache after that."""
    model = build()
    modules = {inspect.getmodule(code) for code in (build, recipe, *map(type, model.modules()))}
    sources = sorted(file_digest(Path(module.__file__ or "")) for module in _with_neighbours(modules))
    path = writable_folder("weights") / f"{key_of(name, dataset, str(model), sources)}.safetensors"
    with FileLock(path.with_suffix(".lock")):
        with suppress(InputError):  # absent or damaged
            load_weights(model, path)
            return model.eval()
        save_weights(train(build, recipe, dataset, name, 0, pick_device()), path)
    # Read back, so that the first use and later ones get the same memory layout and so the same numbers.
    load_weights(model, path)
    return model.eval()


def _with_neighbours(modules: set[ModuleType | None]) -> set[ModuleType]:
    """Those that are not torch's or the core's, and what they import from their own packages."""
    libraries = ("torch", "functools", "robustbench_lite")
    found = {m for m in modules if m is not None and m.__name__.partition(".")[0] not in libraries}
    for module in list(found):
        imported = {inspect.getmodule(value) for value in vars(module).values() if callable(value)}
        found |= {m for m in imported if m is not None and m.__package__ and m.__package__ == module.__package__}
    return found
