"""The same layers, computed faster: channels-last, and optionally in bfloat16 or with fewer multiplications."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustbench_lite.engine.interception import Interceptor, Operation, one_number, tile_size
from robustbench_lite.engine.isolation import overridden
from robustbench_lite.engine.stem import Stem
from robustbench_lite.engine.winograd import Winograd

# Smaller layers gain nothing from bfloat16, and the last one must resolve close logits.
_SMALL_LAYER = 1 << 16


class Kernels(Interceptor):
    def __init__(self, dtype: torch.dtype, classes: int, winograd: bool = False) -> None:
        super().__init__()
        self.dtype, self.classes, self.winograd = dtype, classes, winograd
        self._prepared: dict[Hashable, tuple[Tensor, Any]] = {}
        self.handlers = {"conv2d": self._conv2d, "linear": self._linear, "view": _view, "max_pool2d": _max_pool2d}
        self.handlers |= dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recurrent)

    def _conv2d(
        self,
        convolve: Operation,
        images: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        if images.ndim != 4 or weight.dtype != torch.float32:
            return convolve(images, weight, bias, stride, padding, dilation, groups)
        images = images.to(self.dtype, memory_format=torch.channels_last)
        kernel, bias = self._cast(weight, self.dtype), None if bias is None else self._cast(bias, self.dtype)
        step, margin = one_number(stride), one_number(padding)
        plain = step and margin is not None and one_number(dilation) == groups == 1
        constant = not (kernel.requires_grad or (bias is not None and bias.requires_grad))
        if images.requires_grad and plain and constant and Stem.suits(kernel, step):
            shape = (step, margin, tuple(images.shape[2:]))
            return self._once(weight, shape, lambda: Stem(kernel, *shape))(images, bias)
        fixed = constant and isinstance(weight, nn.Parameter)
        if self.winograd and plain and fixed and step == 1 and Winograd.suits(images, kernel, margin):
            return self._once(weight, margin, lambda: Winograd(kernel, margin))(images, bias)
        return convolve(images, kernel, bias, stride, padding, dilation, groups)

    def _linear(self, linear: Operation, features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight.dtype != torch.float32:
            return linear(features, weight, bias)
        small = weight.numel() < _SMALL_LAYER
        dtype = torch.float32 if small or len(weight) == self.classes else self.dtype
        features, kernel = features.to(dtype), self._cast(weight, dtype)
        bias = None if bias is None else self._cast(bias, dtype)
        with torch.autocast(features.device.type, enabled=False):
            if small or dtype != torch.float32 or features.device.type != "cpu":
                return linear(features, kernel, bias)
            # Convolutions go to oneDNN, which uses the full vector width on processors where MKL does not.
            pixels = features.reshape(1, -1, 1, features.shape[-1]).permute(0, 3, 1, 2)
            product = functional.conv2d(pixels, kernel[:, :, None, None], bias)
            return product.permute(0, 2, 3, 1).reshape(*features.shape[:-1], len(weight))

    def _cast(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        layout = torch.channels_last if weight.ndim == 4 else torch.preserve_format
        source = weight.detach() if isinstance(weight, nn.Parameter) else weight
        return self._once(weight, dtype, lambda: source.to(dtype, memory_format=layout))

    def _once(self, weight: Tensor, purpose: Hashable, make: Callable[[], Any]) -> Any:
        """`make()`, remembered if `weight` is a parameter; other weights may change from call to call."""
        if not isinstance(weight, nn.Parameter):
            return make()
        key = (id(weight), purpose)
        if key not in self._prepared:
            self._prepared[key] = (weight, make())
        return self._prepared[key][1]


def _view(view: Operation, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    # Models flatten with view(), which channels-last activations refuse.
    channels_last = tensor.ndim == 4 and tensor.is_contiguous(memory_format=torch.channels_last)
    return view(tensor.contiguous() if channels_last else tensor, *args, **kwargs)


def _recurrent(layer: Operation, *args: Any, **kwargs: Any) -> Any:
    # cuDNN's recurrent layers have no backward pass in eval mode.
    with overridden(torch.backends.cudnn, "enabled", False):
        return layer(*args, **kwargs)


def _max_pool2d(pool: Operation, images: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if images.requires_grad or images.device.type != "cpu" or tile_size(images, *args, **kwargs) != 2:
        return pool(images, *args, **kwargs)
    # Torch's pooling records indices even when no gradient is wanted.
    rows = torch.maximum(images[:, :, ::2], images[:, :, 1::2])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])
