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
