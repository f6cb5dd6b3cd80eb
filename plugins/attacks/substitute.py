"""The substitute attack (Papernot et al., 2017): learn a copy of the model from its labels, and attack the copy."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import robustbench_lite as rbl

from .losses import log_odds

_STEPS_PER_ROUND = 200
_ROUNDS_PER_SIGN = 3


def fit(
    model: rbl.Oracle,
    training: rbl.Examples,
    threat: rbl.Threat,
    seed: int,
    *,
    images: PositiveInt = 150,
    queries: PositiveInt = 4800,
    step: PositiveFloat = 0.1,
) -> Tensor:
    """The copy's weights. Jacobian augmentation doubles its data each round, until `queries` in all are spent."""
    known = training.images(0, min(images, queries, len(training.labels)), model.view).to(model.device)
    labels = model.logits(known, exact=True).argmax(1)
    copy = _network(known, model.classes)
    optimizer = torch.optim.Adam(copy.parameters(), 2e-3, fused=True)
    for turn in range(queries):
        for rows in torch.randint(len(known), (_STEPS_PER_ROUND, 100)):
            optimizer.zero_grad()
            cross_entropy(copy(known[rows]), labels[rows]).backward()
            optimizer.step()
        if not (room := min(len(known), queries - len(known))):
            break
        stride = step * (-1) ** (turn // _ROUNDS_PER_SIGN + 1)
        new = (known[:room] + stride * _gradient(copy, known[:room], labels[:room]).sign()).clamp(0, 1)
        known, labels = torch.cat([known, new]), torch.cat([labels, model.logits(new, exact=True).argmax(1)])
    return parameters_to_vector(copy.parameters())


def attack(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, weights: Tensor) -> Tensor:
    copy = _network(batch.images, model.classes)
    vector_to_parameters(weights, copy.parameters())
    return (batch.images - threat.eps * threat.steepest(_gradient(copy, batch.images, batch.labels))).clamp(0, 1)


def _network(images: Tensor, classes: int) -> nn.Module:
    layers = [nn.Linear(images[0].numel(), 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, classes)]
    return nn.Sequential(nn.Flatten(), *layers).to(images.device)


def _gradient(copy: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    images = images.detach().requires_grad_()
    return torch.autograd.grad(log_odds(copy(images), labels).sum(), images)[0]
