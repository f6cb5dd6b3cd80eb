"""What a data set plugin returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class View:
    """How a model wants its images. Set it as the `view` attribute of a model that has its own resize and crop."""

    crop: Callable[[Image], Image] | None = None
    size: tuple[int, int] | None = None
    """The height and width that `crop` gives."""
    channels: int | None = None
    description: str = ""
    """Says exactly what `crop` does; it is part of the cache key."""


class Examples(Protocol):
    """Labelled images in a fixed order, such that any first n are a fair sample."""

    labels: NDArray[np.int64]
    classes: int | None
    """The number of outputs that a model needs for the labels to mean what they should, if that matters."""

    def images(self, start: int, stop: int, view: View) -> Tensor:
        """Float32 NCHW images in [0, 1]."""

    def digest(self, start: int, stop: int) -> str:
        """A hash of these images and labels."""

    def name(self, index: int) -> str:
        """Where the user finds this example: its file, or its row in the source."""


def fair_order(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The given order, unless it is grouped by class: then a fixed shuffle that takes the classes in turn."""
    changes = np.count_nonzero(np.diff(labels))
    if changes >= len(np.unique(labels)):
        return np.arange(len(labels))
    # RandomState's stream is frozen, so the order is the same with every NumPy version.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = np.argsort(labels[shuffled], kind="stable")
    grouped = labels[shuffled][by_class]
    first, last = np.searchsorted(grouped, grouped), np.searchsorted(grouped, grouped, side="right")
    progress = np.empty(len(labels))
    progress[by_class] = (np.arange(len(labels)) - first) / (last - first)
    return shuffled[np.argsort(progress, kind="stable")]
