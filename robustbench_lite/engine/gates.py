"""A smooth backward pass for ReLU and max pooling. The forward pass is never changed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from robustbench_lite.engine.interception import Interceptor, Operation, tile_size

_POOL_SOFTNESS = 1.6


class SoftGates(Interceptor):
    """Lets gradient through units that only just lose, so a search sees what lies behind them.

    `softness` is the gate's width as a share of the layer's spread, which is taken per example.
    """

    def __init__(self, softness: float) -> None:
        super().__init__()
        self.softness = softness
        self.handlers = dict.fromkeys(("relu", "relu_"), self._relu) | {"max_pool2d": self._max_pool2d}

    def _relu(self, relu: Operation, tensor: Tensor, inplace: bool = False) -> Tensor:
        opened = _SoftReLU.apply(tensor, self.softness) if tensor.ndim > 1 else tensor.relu()
        return tensor.copy_(opened) if inplace or relu.__name__.startswith("relu_") else opened

    def _max_pool2d(self, pool: Operation, images: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if size := tile_size(images, *args, **kwargs):
            return _SoftPool.apply(images, size, _POOL_SOFTNESS * self.softness)
        return pool(images, *args, **kwargs)


def _sharpness(tensor: Tensor, softness: float) -> Tensor:
    # A strided sample gives the spread well enough, at a fraction of the cost.
    sample = tensor[:, :, ::3, ::3] if tensor.ndim == 4 and tensor.shape[2] > 6 else tensor
    spread = sample.abs().mean(tuple(range(1, tensor.ndim)), keepdim=True)
    return (softness * spread).clamp_min(1e-20).reciprocal()


class _SoftReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, softness: float) -> Tensor:
        ctx.save_for_backward((tensor * _sharpness(tensor, softness)).sigmoid_())
        return tensor.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.saved_tensors[0], None


class _SoftPool(torch.autograd.Function):
    """Shares each window's gradient by a softmax over the window."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, size: int, softness: float) -> Tensor:
        tiles = images.permute(0, 2, 3, 1).unflatten(2, (-1, size)).unflatten(1, (-1, size))
        pooled = functional.max_pool2d(images, size)
        weights = (tiles - _per_tile(pooled)).mul_(_sharpness(images, softness)[..., None, None]).exp_()
        totals = functional.avg_pool2d(_as_images(weights), size, divisor_override=1)
        ctx.save_for_backward(weights, totals)
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        weights, totals = ctx.saved_tensors
        shares = (gradient / totals).contiguous(memory_format=torch.channels_last)
        return _as_images(weights * _per_tile(shares)), None, None


def _per_tile(pooled: Tensor) -> Tensor:
    return pooled.permute(0, 2, 3, 1)[:, :, None, :, None]


def _as_images(tiles: Tensor) -> Tensor:
    return tiles.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
