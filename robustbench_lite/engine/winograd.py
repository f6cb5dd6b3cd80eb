"""Convolution with fewer multiplications (Lavin and Gray, 2016), for processors without bfloat16.

Its rounding error is up to 1e-4 of the output's range, so only searches use it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# For each kernel width: the side of an output tile, and the fewest weights per tap that repay the transforms.
_PLANS = {3: (4, 80 * 80), 5: (5, 32 * 64)}
# Transformed weights take eight times the memory, and past this they no longer stay in cache.
_MOST_WEIGHTS_PER_TAP = 1 << 17
_FEWEST_TILES = 16
_CACHED_VALUES_PER_THREAD = 1 << 19
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 0.75)


class Winograd:
    def __init__(self, weight: Tensor, padding: int) -> None:
        width = weight.shape[2]
        self.padding, self.width, self.tile = padding, width, _PLANS[width][0]
        self.span = self.tile + width - 1
        self.into, self.back = self._powers(self.span).inverse().T.float(), self._powers(self.tile).T.float()
        spread = torch.kron(self._powers(width), self._powers(width)).float()
        self.forward_kernel, self.backward_kernel = (
            (spread @ taps.flatten(0, 1).flatten(1)).view(-1, *taps.shape[2:])
            for taps in (weight.permute(2, 3, 1, 0), weight.flip(2, 3).permute(2, 3, 0, 1))
        )

    @staticmethod
    def suits(images: Tensor, weight: Tensor, padding: int) -> bool:
        outputs, inputs, height, width = weight.shape
        if height != width or width not in _PLANS or padding >= width or min(inputs, outputs) < 16:
            return False
        tile, fewest = _PLANS[width]
        tiles = len(images) * (images.shape[2] // tile) * (images.shape[3] // tile)
        return fewest <= inputs * outputs <= _MOST_WEIGHTS_PER_TAP and tiles >= _FEWEST_TILES

    def __call__(self, images: Tensor, bias: Tensor | None) -> Tensor:
        return _WinogradConvolution.apply(images, bias, self)

    def convolve(self, images: Tensor, kernel: Tensor, padding: int) -> Tensor:
        tile, span, (_, inputs, outputs) = self.tile, self.span, kernel.shape
        height, width = (side + 2 * padding - self.width + 1 for side in images.shape[2:])
        down, across = -(-height // tile), -(-width // tile)
        margins = (0, 0, padding, padding + across * tile - width, padding, padding + down * tile - height)
        result = images.new_empty(len(images), down, tile, across, tile, outputs)
        cached = _CACHED_VALUES_PER_THREAD * torch.get_num_threads()
        at_once = max(1, cached // (span * span * down * across * max(inputs, outputs)))
        for part, place in zip(images.permute(0, 2, 3, 1).split(at_once), result.split(at_once), strict=True):
            tiles = functional.pad(part, margins).unfold(1, span, tile).unfold(2, span, tile).permute(4, 5, 0, 1, 2, 3)
            products = torch.bmm(_both_ways(self.into, tiles).view(span * span, -1, inputs), kernel)
            sums = _both_ways(self.back, products).view(tile, tile, len(part), down, across, outputs)
            place.copy_(sums.permute(2, 3, 0, 4, 1, 5))
        whole = result.flatten(3, 4).flatten(1, 2)[:, :height, :width].permute(0, 3, 1, 2)
        # Detached, so that it is no view, and the model may go on to change it in place.
        return whole.contiguous(memory_format=torch.channels_last).detach()

    def _powers(self, count: int) -> Tensor:
        """Evaluates a polynomial of `count` coefficients at the points, and at infinity."""
        points = torch.tensor(_POINTS[: self.span - 1], dtype=torch.float64)
        return torch.cat([torch.linalg.vander(points, N=count), torch.eye(count)[-1:]])


def _both_ways(matrix: Tensor, tiles: Tensor) -> Tensor:
    rows, columns = matrix.shape
    return matrix @ (matrix @ tiles.reshape(columns, -1)).view(rows, columns, -1)


class _WinogradConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, bias: Tensor | None, plan: Winograd) -> Tensor:
        ctx.plan = plan
        result = plan.convolve(images, plan.forward_kernel, plan.padding)
        return result if bias is None else result.add_(bias[:, None, None])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        plan = ctx.plan
        return plan.convolve(gradient, plan.backward_kernel, plan.width - 1 - plan.padding), None, None
