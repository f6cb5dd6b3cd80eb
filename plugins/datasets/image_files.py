"""Examples that are decoded from image files as they are needed."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

import robustbench_lite as rbl

MAX_PIXELS = 80_000_000
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B")


class ImageFiles:
    def __init__(self, files: Sequence[Path], labels: Sequence[int], classes: int | None, default: rbl.View) -> None:
        given = np.array(labels, np.int64)
        order = rbl.fair_order(given)
        self._files, self.labels, self.classes = [files[index] for index in order], given[order], classes
        self._default = default
        self._digests: dict[Path, bytes] = {}

    def images(self, start: int, stop: int, view: rbl.View) -> Tensor:
        cropping = view if view.crop else self._default
        decode = partial(_decode, view=cropping, channels=view.channels or self._channels)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pictures = list(pool.map(decode, self._files[start:stop]))
        expected = pictures[0].shape if start == 0 or cropping.crop else decode(self._files[0]).shape
        for file, picture in zip(self._files[start:stop], pictures, strict=True):
            if picture.shape != expected:
                raise rbl.InputError(
                    f"{file} is {picture.shape[1]}x{picture.shape[0]}, but {self._files[0].name} is "
                    f"{expected[1]}x{expected[0]}. Give the data set a `crop` size, and perhaps `resize`."
                )
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).contiguous().float().div_(255)

    def digest(self, start: int, stop: int) -> str:
        digest = hashlib.sha256(self.labels[start:stop].tobytes() + self._default.description.encode())
        for file in self._files[start:stop]:
            if file not in self._digests:
                with _reading(file):
                    self._digests[file] = hashlib.sha256(file.read_bytes()).digest()
            digest.update(self._digests[file])
        return digest.hexdigest()

    def name(self, index: int) -> str:
        return "/".join(self._files[index].parts[-2:])

    @cached_property
    def _channels(self) -> int:
        for file in self._files:
            with _reading(file), Image.open(file) as image:
                if image.mode not in _GREY_MODES:
                    return 3
        return 1


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise rbl.InputError(f"Cannot read the image {file}: {error}") from error


def _decode(file: Path, view: rbl.View, channels: int) -> NDArray[np.uint8]:
    with _reading(file), Image.open(file) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels.")
        image: Image.Image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I"):  # 16 bits, which convert() would clip
            image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
    return np.atleast_3d(np.asarray(view.crop(image) if view.crop else image))
