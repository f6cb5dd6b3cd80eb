"""Swapping torch operations inside a model, without touching the model."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

Operation = Callable[..., Any]


@cache
def name_of(operation: Operation) -> str:
    """The same name for torch.relu, F.relu, Tensor.relu and an exported program's aten.relu.default."""
    return getattr(operation, "__name__", "").partition(".")[0]


class Interceptor(TorchFunctionMode):
    """Sends each operation named in `handlers` to `handler(operation, *args, **kwargs)`."""

    handlers: dict[str, Operation]

    def __torch_function__(
        self, func: Operation, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        handler = self.handlers.get(name_of(func)) if args else None
        return func(*args, **(kwargs or {})) if handler is None else handler(func, *args, **(kwargs or {}))


def one_number(setting: Any) -> Any:
    """The one number that a stride or padding stands for, or None."""
    values = set(setting) if isinstance(setting, tuple | list) else {setting}
    return value if len(values) == 1 and isinstance(value := values.pop(), int) else None


def tile_size(images: Tensor, *args: Any, **kwargs: Any) -> int | None:
    """The window of a max_pool2d call, if such windows tile the images exactly."""
    settings = dict(zip(("kernel_size", "stride", "padding", "dilation", "ceil_mode"), args, strict=False)) | kwargs
    size = one_number(settings["kernel_size"])
    plain = one_number(settings.get("padding", 0)) == 0 and one_number(settings.get("dilation", 1)) == 1
    if not (size and plain and images.ndim == 4 and one_number(settings.get("stride") or size) == size):
        return None
    return size if images.shape[2] % size == images.shape[3] % size == 0 else None
