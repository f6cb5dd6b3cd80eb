"""Modules that put a step in front of a model."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from robustbench_lite.contract.data import View
from robustbench_lite.contract.errors import InputError

Transform = Callable[[Tensor], Tensor]


class Preprocessed(nn.Module):
    """`model` behind `transform`: the usual shape of an input defense.

    If the transform has no useful gradient, `backward` is a differentiable stand-in that adaptive attacks
    differentiate instead (BPDA). `nn.Identity()` passes gradients straight through.
    """

    def __init__(self, model: nn.Module, transform: Transform, backward: Transform | None = None) -> None:
        super().__init__()
        self.transform, self.backward, self.model = transform, backward, model

    def forward(self, images: Tensor) -> Tensor:
        if self.backward is None or not images.requires_grad:
            return self.model(self.transform(images))
        with torch.no_grad():
            transformed = self.transform(images.detach().clone())
        stand_in = self.backward(images)
        return self.model(transformed + (stand_in - stand_in.detach()))


class Normalized(nn.Module):
    """`model`, which expects standardised images, made to take images in [0, 1]."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: nn.Module, mean: float | Sequence[float], std: float | Sequence[float], view: View | None = None
    ) -> None:
        super().__init__()
        self.model, self.view = model, view
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.as_tensor(values, dtype=torch.float32).view(1, -1, 1, 1), persistent=False)
        if not (self.std > 0).all():
            raise InputError(f"std must be positive, but it is {std}.")
        if self.mean.abs().max() > 1 or self.std.max() > 10:
            raise InputError(f"mean {mean} and std {std} look like values for 0 to 255. Divide them by 255.")

    def forward(self, images: Tensor) -> Tensor:
        if not {self.mean.numel(), self.std.numel()} <= {1, images.shape[1]}:
            raise InputError(f"mean and std need one value, or one for each of the {images.shape[1]} channels.")
        return self.model((images - self.mean.to(images)) / self.std.to(images))
