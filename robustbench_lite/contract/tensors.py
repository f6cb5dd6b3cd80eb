"""Bringing users' images and labels to the one input convention, or refusing them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustbench_lite.contract.errors import InputError

_ROUNDING = 1e-5


def as_tensor(values: Any, what: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    try:
        if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
            return torch.stack(list(values)).detach()
        return torch.from_numpy(np.require(values, requirements=["C", "W"]))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The {what} must be one array of numbers: {error}") from error


def is_channels_last(images: Tensor) -> bool:
    return images.ndim == 4 and images.shape[3] in (1, 3) and images.shape[1] not in (1, 3)


def checked_images(images: Tensor) -> Tensor:
    """The images as NCHW, in their own type, once they are known to be uint8 or floats in [0, 1]."""
    if images.ndim not in (3, 4) or not images.numel():
        raise InputError(f"Expected images shaped (N, C, H, W) with N at least 1, but got {tuple(images.shape)}.")
    if images.is_floating_point():
        _check_range(*(bound.item() for bound in torch.aminmax(images)))
    elif images.dtype not in (torch.uint8, torch.bool):
        raise InputError(f"Images of type {images.dtype} have no known range. Give uint8, or floats in [0, 1].")
    if images.ndim == 3:
        return images[:, None]
    return images.permute(0, 3, 1, 2) if is_channels_last(images) else images


def unit_floats(images: Tensor) -> Tensor:
    """A float32 copy in [0, 1] of images that passed `checked_images`."""
    floats = images.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return floats.div_(255) if images.dtype == torch.uint8 else floats.clamp_(0, 1)


def checked_labels(labels: Tensor, count: int) -> Tensor:
    """Class indices as int64, from indices of any numeric type or from one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (((labels == 0) | (labels == 1)).all() and (labels.sum(1) == 1).all()):
            raise InputError("Labels with several columns must be one-hot. Give one class index per image.")
        labels = labels.to(torch.uint8).argmax(1)
    if labels.numel() != count:
        raise InputError(f"There are {count} images but {labels.numel()} labels.")
    indices = labels.reshape(count).to(torch.int64)
    wrong = (indices < 0) | (indices.to(labels.dtype) != labels.reshape(count))
    if wrong.any():
        raise InputError(f"Labels must be class indices from 0 up, but one is {labels.reshape(count)[wrong][0]}.")
    return indices


def _check_range(low: float, high: float) -> None:
    if not np.isfinite([low, high]).all():
        raise InputError("The images hold NaN or infinite values.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        cure = (
            "Divide by 255, or give them as uint8"
            if low >= 0 and high > 5
            else "They look standardised. Give the raw images"
        )
        raise InputError(
            f"Images must lie in [0, 1], but these range from {low:.3g} to {high:.3g}. {cure}, and move any "
            "normalisation into the model: `mean` and `std` in the suite entry or in rbl.evaluate."
        )
