"""JPEG compression."""

import io
from typing import Annotated

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor, nn

import robustbench_lite as rbl


def jpeg(model: nn.Module, *, quality: Annotated[int, Field(ge=1, le=100)] = 75) -> nn.Module:
    def compressed(images: Tensor) -> Tensor:
        decoded = []
        for pixels in (images.detach() * 255).round().to("cpu", torch.uint8).permute(0, 2, 3, 1).squeeze(3).numpy():
            Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
            decoded.append(np.atleast_3d(np.asarray(Image.open(buffer))))
        return torch.from_numpy(np.stack(decoded)).permute(0, 3, 1, 2).contiguous().to(images) / 255

    return rbl.Preprocessed(model, compressed, backward=nn.Identity())
