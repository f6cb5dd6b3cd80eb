"""A data set held in memory."""

import hashlib
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from robustbench_lite.contract.data import View, fair_order
from robustbench_lite.contract.tensors import as_tensor, checked_images, checked_labels, unit_floats


class Arrays:
    """`Examples` over images (uint8, or floats in [0, 1]; NCHW, NHWC or NHW) and their labels."""

    def __init__(self, images: Any, labels: Any, classes: int | None = None) -> None:
        self._pixels = checked_images(as_tensor(images, "images"))
        given = checked_labels(as_tensor(labels, "labels"), len(self._pixels)).numpy()
        self._order = fair_order(given)
        self.labels = given[self._order]
        self.classes = classes

    def images(self, start: int, stop: int, view: View) -> Tensor:
        images = unit_floats(self._pixels[self._order[start:stop]])
        if view.crop is None:
            return images
        images = images.expand(-1, view.channels or -1, -1, -1)
        # Arrays of the model's own size have been cropped already.
        if images.shape[2:] == view.size:
            return images.contiguous()
        pictures = images.mul(255).round().to(torch.uint8).permute(0, 2, 3, 1).squeeze(3).numpy()
        cropped = np.stack([np.atleast_3d(np.asarray(view.crop(Image.fromarray(picture)))) for picture in pictures])
        return unit_floats(torch.from_numpy(cropped).permute(0, 3, 1, 2))

    def digest(self, start: int, stop: int) -> str:
        digest = hashlib.sha256(f"{self._pixels.dtype}{tuple(self._pixels.shape[1:])}".encode())
        for rows in torch.from_numpy(self._order[start:stop]).split(1000):
            digest.update(self._pixels[rows].contiguous().flatten().view(torch.uint8).numpy().data)
        digest.update(self.labels[start:stop].tobytes())
        return digest.hexdigest()

    def name(self, index: int) -> str:
        return str(self._order[index])
