"""The examples that an attack works on, and their randomness."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def content_keys(images: Tensor, seed: int) -> Tensor:
    """One seed per image that depends on its pixels, not on its place in a batch."""
    rows = images.detach().cpu().contiguous().numpy()
    return torch.tensor([zlib.crc32(row.data, seed % 2**32) for row in rows], dtype=torch.int64, device=images.device)


@dataclass(frozen=True)
class Batch:
    images: Tensor
    """Float32, NCHW, in [0, 1]."""
    labels: Tensor
    keys: Tensor
    """Per-example seeds."""

    @classmethod
    def of(cls, images: Tensor, labels: Tensor, seed: int) -> Batch:
        return cls(images, labels, content_keys(images, seed))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> Batch:
        return Batch(self.images[rows], self.labels[rows], self.keys[rows])

    def clone(self) -> Batch:
        return Batch(self.images.clone(), self.labels.clone(), self.keys.clone())

    def rand(self, stream: int | Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """Uniform numbers in [0, 1) for each example, by default one per pixel.

        They depend only on the run's seed, the example and `stream`: ask for another stream to get new ones.
        """
        draws = np.empty((len(self), *(self.images.shape[1:] if shape is None else shape)), np.float32)
        for row, key in zip(draws, (self.keys + (stream << 32)).tolist(), strict=True):
            np.random.default_rng(key).random(dtype=np.float32, out=row)
        return torch.from_numpy(draws).to(self.images.device)
