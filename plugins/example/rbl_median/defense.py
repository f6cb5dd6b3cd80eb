"""A median filter. Replace it with your own defense."""

from torch import Tensor, nn

import robustbench_lite as rbl


def defend(model: nn.Module, *, size: int = 3) -> nn.Module:
    """Keyword-only arguments are the defense's parameters in a suite."""
    if size < 1 or size % 2 == 0:
        raise rbl.InputError(f"`size` must be odd and positive, but it is {size}.")

    def median(images: Tensor) -> Tensor:
        padded = nn.functional.pad(images, (size // 2,) * 4, mode="replicate")
        return padded.unfold(2, size, 1).unfold(3, size, 1).flatten(4).median(4).values

    # If your transform has no useful gradient, add backward=nn.Identity(), or a closer differentiable stand-in.
    return rbl.Preprocessed(model, median)
