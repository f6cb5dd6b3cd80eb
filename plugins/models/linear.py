"""Linear models, and how they are trained (Goodfellow, Shlens and Szegedy, 2015)."""

from torch import Tensor, nn
from torch.nn import functional

from robustbench_lite import Training

from .descent import descend

_EPS = 0.25


def softmax() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


class Logistic(nn.Linear):
    """Two classes, with the logits (0, w.x + b)."""

    def __init__(self) -> None:
        super().__init__(784, 1)

    def forward(self, images: Tensor) -> Tensor:
        return functional.pad(super().forward(images.flatten(1)), (1, 0))


def plain(model: nn.Module, run: Training) -> None:
    descend(model, run, epochs=10)


def worst_case(model: nn.Module, run: Training) -> None:
    descend(model, run, epochs=20, objective=worst_case_loss, rate=3e-3)


def worst_case_loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
    """softplus(eps |w|_1 - y (w.x + b)), with y = ±1: the exact loss at the worst point of the ball."""
    penalty = _EPS * model.get_parameter("weight").abs().sum()
    return functional.softplus(penalty - (2 * labels - 1) * model(images)[:, 1]).mean()
