"""Generalised rounding (Kocián, 2018)."""

from typing import Annotated

from pydantic import AfterValidator, Field
from torch import Tensor, nn

import robustbench_lite as rbl


def _one_over_n(interval: float) -> float:
    if interval and abs(round(1 / interval) * interval - 1) > 0.002:
        raise ValueError(f"it must be 0, or 1/n for a whole n, such as 1/{round(1 / interval)}")
    return interval


def round_pixels(
    model: nn.Module, *, interval: Annotated[float, Field(ge=0, le=1), AfterValidator(_one_over_n)] = 1
) -> nn.Module:
    if not interval:
        return model
    steps = round(1 / interval)

    def rounded(images: Tensor) -> Tensor:
        # Halves go up, which torch.round does not do.
        return (images * steps).add_(0.5).floor_().div_(steps)

    return rbl.Preprocessed(model, rounded, backward=nn.Identity())
