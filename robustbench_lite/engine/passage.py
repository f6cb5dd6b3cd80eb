"""Backward passes that get through steps which hide the gradient. The forward pass is never changed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from robustbench_lite.engine.interception import Interceptor, Operation

STEPS = ("round", "floor", "ceil", "trunc", "sign")
LAYERS = ("conv2d", "linear", "matmul", "__matmul__", "mm")


def _with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    return value.detach() + (stand_in - stand_in.detach()).to(value.dtype)


class StraightThrough(Interceptor):
    """Treats rounding as the identity, and ignores detach() and no_grad().

    Given `images`, it also treats everything before the first layer as the identity, be it NumPy or JPEG.
    """

    def __init__(self, images: Tensor | None = None) -> None:
        super().__init__()
        self.images, self.before_first_layer = images, True
        self.handlers = dict.fromkeys(STEPS, _step) | {"detach": lambda _, tensor: tensor.clone()}
        self.handlers |= dict.fromkeys(("numpy", "__array__"), lambda f, tensor, *a, **k: f(tensor.detach(), *a, **k))
        if images is not None:
            self.handlers |= dict.fromkeys(LAYERS, self._layer)

    def __torch_function__(
        self, func: Operation, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with torch.enable_grad():
            return super().__torch_function__(func, types, args, kwargs)

    def _layer(self, layer: Operation, features: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        images, first = self.images, self.before_first_layer
        assert images is not None
        self.before_first_layer = False
        if (first or not features.requires_grad) and len(features) == len(images):
            if features.numel() == images.numel():
                features = _with_gradient_of(features, images.reshape(features.shape))
            elif features.ndim == 4 and features.shape[1] <= 3:
                resized = functional.interpolate(images, features.shape[2:], mode="bilinear")
                same_colours = features.shape[1] == images.shape[1]
                features = _with_gradient_of(features, resized if same_colours else resized.mean(1, keepdim=True))
        return layer(features, *args, **kwargs)


def _step(step: Operation, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    stepped = step(tensor, *args, **kwargs)
    return _with_gradient_of(stepped, tensor) if tensor.requires_grad else stepped


class SoftGates(Interceptor):
    """Lets gradient through ReLUs that are just closed, so a search sees what lies behind them.

    `softness` is the gate's width as a share of the layer's spread, which is taken per example.
    """

    def __init__(self, softness: float) -> None:
        super().__init__()
        self.softness = softness
        self.handlers = dict.fromkeys(("relu", "relu_"), self._relu)

    def _relu(self, relu: Operation, tensor: Tensor, inplace: bool = False) -> Tensor:
        opened = _SoftReLU.apply(tensor, self.softness) if tensor.ndim > 1 else tensor.relu()
        return tensor.copy_(opened) if inplace or relu.__name__.startswith("relu_") else opened


class _SoftReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, softness: float) -> Tensor:
        # A strided sample gives the spread well enough, at a fraction of the cost.
        sample = tensor[:, :, ::3, ::3] if tensor.ndim == 4 and tensor.shape[2] > 6 else tensor
        spread = sample.abs().mean(tuple(range(1, tensor.ndim)), keepdim=True)
        ctx.save_for_backward((tensor * (softness * spread).clamp_min(1e-20).reciprocal()).sigmoid_())
        return tensor.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.saved_tensors[0], None
