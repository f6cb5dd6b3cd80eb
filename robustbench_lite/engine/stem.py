"""A faster input gradient for a network's first convolution, on the CPU.

The gradient has only 1 or 3 channels, which leaves most of each vector register idle: on small networks it
costs as much as all the other layers. Computing blocks of pixels as channels of one forward convolution fills them.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class Stem:
    def __init__(self, weight: Tensor, stride: int, padding: int, size: tuple[int, ...]) -> None:
        self.weight, self.stride, self.padding, self.size = weight, stride, padding, size
        _, channels, width, _ = weight.shape
        self.block = 4 if channels == 1 else 2
        self.hop = self.block // stride
        reach = (width - 1) // stride
        taps = self.hop + reach
        # Pixel r of a block gets weight[r - stride * u] from the output u places after the block's first.
        index = torch.arange(self.block)[:, None] - stride * torch.arange(-reach, self.hop)
        index = index.where((index >= 0) & (index < width), width)
        gathered = functional.pad(weight, (0, 1, 0, 1))[:, :, index[:, None, :, None], index[None, :, None, :]]
        self.kernel = gathered.flatten(1, 3).transpose(0, 1).contiguous(memory_format=torch.channels_last)
        # Padding is symmetric, so whole blocks are added at both ends until the far edge is covered.
        shortfall = max(
            (math.ceil((side + padding) / self.block) - 1) * self.hop + taps - self._outputs(side) - 2 * reach
            for side in size
        )
        spare = max(0, math.ceil(shortfall / self.hop))
        self.margin, self.offset = reach + spare * self.hop, padding + spare * self.block

    @staticmethod
    def suits(weight: Tensor, stride: int) -> bool:
        return (
            weight.device.type == "cpu" and weight.shape[1] <= 3 and weight.shape[2] == weight.shape[3] and stride <= 2
        )

    def __call__(self, images: Tensor, bias: Tensor | None) -> Tensor:
        return _StemConvolution.apply(images, bias, self)

    def input_gradient(self, gradient: Tensor) -> Tensor:
        blocks = functional.conv2d(gradient, self.kernel, None, self.hop, self.margin)
        height, width = self.size
        pixels = functional.pixel_shuffle(blocks, self.block)
        return pixels[:, :, self.offset : self.offset + height, self.offset : self.offset + width]

    def _outputs(self, side: int) -> int:
        return (side + 2 * self.padding - self.weight.shape[2]) // self.stride + 1


class _StemConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, bias: Tensor | None, stem: Stem) -> Tensor:
        ctx.stem = stem
        return functional.conv2d(images, stem.weight, bias, stem.stride, stem.padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.stem.input_gradient(gradient), None, None
