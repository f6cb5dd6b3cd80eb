"""The data that a Python caller hands over, as one tensor of images and one of labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.tensors import as_tensor

_IMAGE_KEYS, _LABEL_KEYS = ("pixel_values", "images", "image", "img", "x"), ("labels", "label", "target", "y")


def gather(data: Any) -> tuple[Tensor, Tensor]:
    """From an (images, labels) pair, a Dataset, a DataLoader or any other iterable of batches."""
    if isinstance(data, tuple | list) and len(data) == 2 and not _is_pair(data[0]):
        return _tensors(*data)
    if isinstance(data, Mapping):
        return _tensors(*_split(data))
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        dataset: Any = data
        data = (dataset[index] for index in range(len(dataset)))
    if isinstance(data, Tensor | np.ndarray | str) or not isinstance(data, Iterable):
        raise InputError(f"The data must be (images, labels), a Dataset or a DataLoader, not a {type(data).__name__}.")
    parts = [_tensors(*_split(item)) for item in data]
    if not parts:
        raise InputError("The data holds no examples.")
    images, labels = zip(*parts, strict=True)
    # A single example has a bare label, or a label row beside an image with no batch axis.
    single = labels[0].ndim == 0 or (images[0].ndim == 3 and images[0].shape[0] != labels[0].shape[0])
    join = torch.stack if single else torch.cat
    try:
        return join(images), join(labels)
    except RuntimeError as error:
        raise InputError(f"The images must all have one size. Resize or crop them first. ({error})") from error


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[0]) > np.ndim(item[1])


def _split(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        found = [next((item[key] for key in keys if key in item), None) for keys in (_IMAGE_KEYS, _LABEL_KEYS)]
        if found[0] is not None and found[1] is not None:
            return found[0], found[1]
    elif isinstance(item, tuple | list) and len(item) >= 2:
        return item[0], item[1]
    raise InputError("Each item of the data must be an (image, label) pair, or a dict with 'image' and 'label'.")


def _tensors(images: Any, labels: Any) -> tuple[Tensor, Tensor]:
    if isinstance(images, Image):
        images = np.asarray(images if images.mode == "L" else images.convert("RGB"))
    return as_tensor(images, "images"), as_tensor(labels, "labels")
