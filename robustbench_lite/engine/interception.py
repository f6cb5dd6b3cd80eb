"""Swapping torch operations inside a model, without touching the model."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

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
