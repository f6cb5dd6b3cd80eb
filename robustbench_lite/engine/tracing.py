"""Watching one forward pass, to learn what a model does."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustbench_lite.engine.interception import Operation, name_of
from robustbench_lite.engine.passage import LAYERS, STEPS


class Survey(TorchFunctionMode):
    """Measures a pass: its arithmetic, its largest activation, and signs of hidden gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.multiplications = 0
        self.largest = 0
        self.has_steps = False
        self.first_layer_input: Tensor | None = None

    def __torch_function__(
        self, func: Operation, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), name_of(func)
        self.has_steps |= name in STEPS or name == "detach"
        if name in LAYERS and len(args) > 1:
            terms = args[1][0].numel() if name == "conv2d" else args[0].shape[-1]
            self.multiplications += result.numel() * terms
            self.largest = max(self.largest, result.numel())
            if self.first_layer_input is None:
                self.first_layer_input = args[0].detach().clone()
        return result


class Tap(TorchFunctionMode):
    """Catches the logits before any softmax, scaling or rounding.

    They are the last tensor of the output's shape that was made from something other than the previous such tensor.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        self.logits: Tensor | None = None
        self._derived: dict[int, Tensor] = {}

    def __torch_function__(
        self, func: Operation, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        flat = [item for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg])]
        inputs = [item for item in flat if isinstance(item, Tensor) and (item.numel() > 1 or id(item) in self._derived)]
        for tensor in result if isinstance(result, tuple) else [result]:
            if not isinstance(tensor, Tensor) or not inputs:
                continue
            if all(id(item) in self._derived for item in inputs):
                self._derived[id(tensor)] = tensor
            elif tensor.shape == self.shape and tensor.is_floating_point():
                # A copy, since the model may go on to change it in place.
                self.logits, self._derived = tensor.clone(), {id(tensor): tensor}
        return result
