"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from the files that torchvision downloads."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from torchvision.datasets import CIFAR10, CIFAR100

import robustbench_lite as rbl

from .download import download
from .locate import locate
from .npz import npz

_ARRAY_PARTS = {"_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"}


def cifar10(split: str, *, path: Path | None = None) -> rbl.Examples:
    return _read(CIFAR10, "labels", 10, split, path)


def cifar100(split: str, *, path: Path | None = None) -> rbl.Examples:
    return _read(CIFAR100, "fine_labels", 100, split, path)


def _read(source: Any, label_key: str, classes: int, split: str, path: Path | None) -> rbl.Examples:
    path = path or download(source.url, f"md5:{source.tgz_md5}")
    for file in (path, path / f"{split}.npz"):
        if file.suffix.lower() == ".npz" and file.is_file():
            examples = npz(split, path=file, train=None if file == path else file)
            examples.classes = classes
            return examples
    names = [name for name, _ in (source.train_list if split == "train" else source.test_list)]
    parts = [_unpickle(locate(path, [name], [source.base_folder])) for name in names]
    images = np.concatenate([part["data"] for part in parts]).reshape(-1, 3, 32, 32)
    return rbl.Arrays(images, np.concatenate([part[label_key] for part in parts]), classes)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module.partition(".")[0] == "numpy" and name in _ARRAY_PARTS) or (module, name) == ("_codecs", "encode"):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and pickled code is never run")


def _unpickle(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = _ArraysOnly(stream, encoding="latin1").load()
        return {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
    except Exception as error:
        raise rbl.InputError(f"{file} is not a whole CIFAR batch: {error}") from error
