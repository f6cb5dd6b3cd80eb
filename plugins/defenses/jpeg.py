"""JPEG compression."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torchvision.transforms.v2 import functional

import robustbench_lite as rbl


def jpeg(model: nn.Module, *, quality: Annotated[int, Field(ge=1, le=100)] = 75) -> nn.Module:
    def compressed(images: Tensor) -> Tensor:
        pixels = (images.detach() * 255).round().to("cpu", torch.uint8)
        return functional.jpeg(pixels, quality).to(images) / 255

    return rbl.Preprocessed(model, compressed, backward=nn.Identity())
