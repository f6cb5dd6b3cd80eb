"""How the maxout networks are trained, after Goodfellow, Shlens and Szegedy (2015)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from robustbench_lite import Training

from .descent import ascent, descend
from .maxout import Maxout

EPS = 0.25
EPOCHS = 10
MEMBER_EPOCHS = 4
L1_DECAY = 1e-4

Loss = Callable[[Tensor, Tensor], Tensor]


def plain(model: Maxout, run: Training, epochs: int = EPOCHS) -> None:
    _train(model, run, lambda images, labels: cross_entropy(model(images), labels), epochs)


def each_member(models: nn.ModuleList, run: Training) -> None:
    for member in models:
        assert isinstance(member, Maxout)
        plain(member, run, MEMBER_EPOCHS)


def fgsm_true_labels(model: Maxout, run: Training) -> None:
    _mixed(model, run, lambda images, labels: ascent(model, images, labels))


def fgsm_own_labels(model: Maxout, run: Training) -> None:
    """FGSM against the model's own predictions, so that the perturbation cannot give the true label away."""
    _mixed(model, run, lambda images, labels: ascent(model, images, None))


def sign_noise(model: Maxout, run: Training) -> None:
    _mixed(model, run, lambda images, labels: (torch.rand_like(images) - 0.5).sign())


def l1_decay(model: Maxout, run: Training) -> None:
    _train(model, run, lambda x, labels: cross_entropy(model(x), labels) + L1_DECAY * model.first.weight.abs().sum())


def hidden_fgsm(model: Maxout, run: Training) -> None:
    def loss(images: Tensor, labels: Tensor) -> Tensor:
        hidden = model.hidden(images)
        clean = cross_entropy(model.head(hidden), labels)
        (gradient,) = torch.autograd.grad(clean, hidden, retain_graph=True)
        # In units of the layer's spread, or the layer would outgrow the perturbation.
        return (clean + cross_entropy(model.head(hidden + EPS * hidden.std() * gradient.sign()), labels)) / 2

    _train(model, run, loss)


def _mixed(model: Maxout, run: Training, direction: Callable[[Tensor, Tensor], Tensor]) -> None:
    """Half the loss is on the clean images, and half on their perturbed copies."""

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        moved = (images + EPS * direction(images, labels)).clamp(0, 1)
        return cross_entropy(model(torch.cat([images, moved])), labels.repeat(2))

    _train(model, run, loss)


def _train(model: Maxout, run: Training, loss: Loss, epochs: int = EPOCHS) -> None:
    def objective(_: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        model.limit_norms()
        return loss(images, labels)

    descend(model, run, epochs, objective, bfloat16=True)
    model.limit_norms()
