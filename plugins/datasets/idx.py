"""MNIST and Fashion-MNIST, from IDX files."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import robustbench_lite as rbl

from .locate import locate

SHIPPED = Path(__file__).parent / "mnist"


def mnist(split: str, *, path: Path = SHIPPED, digits: list[int] | None = None) -> rbl.Examples:
    """With `digits`, only those, labelled by their place in that list."""
    images, labels = _read_split(path, "MNIST", split)
    if digits is None:
        return rbl.Arrays(images, labels)
    rows, places = np.nonzero(labels[:, None] == digits)
    return rbl.Arrays(images[rows], places, classes=len(digits))


def fashion_mnist(split: str, *, path: Path) -> rbl.Examples:
    return rbl.Arrays(*_read_split(path, "FashionMNIST", split))


def read_idx(file: Path) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
    except Exception as error:
        raise rbl.InputError(f"{file} is not a whole IDX file: {error}") from error


def _read_split(path: Path, torchvision_name: str, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    prefix = "train" if split == "train" else "t10k"
    images, labels = (
        read_idx(locate(path, [name, f"{name}.gz"], ["raw", f"{torchvision_name}/raw"]))
        for name in (f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte")
    )
    return images, labels
