"""A step rule for models that round their input, in L∞.

Most pixels cannot reach a rounding threshold, and the rest jump. So pixels move only between the ends of their
range, and only the few whose jump promises most.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .descent import Lanes, StepRule


@dataclass
class Flips(StepRule):
    steps: int
    seen: Callable[[Tensor], Tensor]
    first_share: float = 0.3
    """At first a pixel moves if it promises this share of the best one's gain. Halfway, only the best one does."""

    def softness(self, step: int) -> float:
        return 0.15 if 3 * step < self.steps else 0.0

    def __call__(self, lanes: Lanes, step: int, loss: Tensor, gradient: Tensor) -> Tensor:
        memory = lanes.memory
        if step == 0:
            low, high = lanes.project(lanes.origins - 1), lanes.project(lanes.origins + 1)
            memory.update(low=low, high=high, seen_low=self.seen(low), seen_high=self.seen(high))
            memory.update(seen=self.seen(lanes.points), resting=torch.zeros_like(low))
        falling = gradient > 0
        seen_next = memory["seen_low"].where(falling, memory["seen_high"])
        # A pixel that has just moved is held back, or it would flip to and fro.
        gain = gradient * (memory["seen"] - seen_next) * (1 - memory["resting"])
        share = min(1.0, self.first_share + 2 * (1 - self.first_share) * step / self.steps)
        moves = (gain >= share * gain.amax((1, 2, 3), keepdim=True)) & (gain > 0)
        memory.update(seen=seen_next.where(moves, memory["seen"]), resting=(0.7 * memory["resting"]).maximum(moves))
        return memory["low"].where(falling, memory["high"]).where(moves, lanes.points)
