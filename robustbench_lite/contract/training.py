"""What a training recipe is given."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Training:
    """The training split, on the model's device. Torch's generator is already seeded."""

    images: Tensor
    labels: Tensor
    seed: int
    report: Callable[[str], None]
