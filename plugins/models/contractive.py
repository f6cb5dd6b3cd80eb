"""The deep contractive network (Gu and Rigazio, 2015), and the plain network to compare it with."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from robustbench_lite import Training

from .descent import descend

_PENALTY = 1e-3


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 10)
    )


def plain(model: nn.Module, run: Training) -> None:
    descend(model, run, epochs=10)


def contractive(model: nn.Module, run: Training) -> None:
    def loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        logits, contraction = with_jacobian_norms(model, images)
        return cross_entropy(logits, labels) + _PENALTY * contraction.mean()

    descend(model, run, epochs=10, objective=loss)


def with_jacobian_norms(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """The logits, and the sum of each layer's squared Jacobian norm: the squared weights of its active units."""
    *hidden, last = (layer for layer in model.children() if isinstance(layer, nn.Linear))
    features, total = images.flatten(1), last.weight.square().sum()
    for layer in hidden:
        features = layer(features).relu()
        total = total + (features > 0).float() @ layer.weight.square().sum(1)
    return last(features), total
