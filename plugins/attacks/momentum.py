"""The cascade's step rule."""

from dataclasses import dataclass

from torch import Tensor

from .descent import Lanes, StepRule
from .steps import cosine_fade, movable

SOFTNESS = 0.3
_WIDE_SOFTNESS = 0.7


@dataclass
class CosineSteps(StepRule):
    """Steps along a running mean of the gradient, whose size falls from `size` times eps along a cosine."""

    steps: int
    size: float = 1.0
    inertia: float = 0.5
    soft_share: float = 0.0
    """The share of the steps, from the first, that use the smooth backward pass."""

    def softness(self, step: int) -> float:
        return SOFTNESS if step < self.soft_share * self.steps else 0.0

    def __call__(self, lanes: Lanes, step: int, loss: Tensor, gradient: Tensor) -> Tensor:
        threat = lanes.threat
        if threat.norm == "l2":
            # A pixel that cannot move any further must not use up the step's length.
            gradient = gradient * movable(lanes.points, gradient)
        heading = gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp_min(1e-30)
        if step:
            heading.add_(lanes.memory["heading"], alpha=self.inertia)
        lanes.memory["heading"] = heading
        size = self.size * threat.eps * cosine_fade(step, self.steps)
        return lanes.project(lanes.points.sub(threat.steepest(heading), alpha=size))


class FadingSoftness(CosineSteps):
    """Starts with a backward pass smooth enough to see across a plateau, and sharpens it step by step."""

    def softness(self, step: int) -> float:
        return _WIDE_SOFTNESS * (1 - step / (1.1 * self.steps))
