"""One perturbation for all images (Kocián, 2018), fitted on the training split."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

import robustbench_lite as rbl

from .losses import goal_margin, leads, margin
from .steps import cosine_fade

BATCH = 100
_TRIAL_STEPS = 25
_TRIAL_CLASSES = 10

Loss = Callable[[Tensor, Tensor], Tensor]
Batches = Iterator[tuple[Tensor, Tensor]]


def add(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, perturbation: Tensor) -> Tensor:
    return (batch.images + perturbation).clamp(0, 1)


def fit_random(
    model: rbl.Oracle, training: rbl.Examples, threat: rbl.Threat, seed: int, *, draw: NonNegativeInt = 0
) -> Tensor:
    signs = np.random.default_rng([seed, draw]).choice([-1.0, 1.0], training.images(0, 1, model.view).shape)
    return threat.eps * threat.steepest(torch.from_numpy(signs).float())[0]


def fit_adam(
    model: rbl.Oracle,
    training: rbl.Examples,
    threat: rbl.Threat,
    seed: int,
    *,
    epochs: PositiveFloat = 20,
    rate: PositiveFloat = 0.01,
) -> Tensor:
    """Adam on the summed cross-entropy: up for the true labels, or down for the target."""

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        if threat.target is None:
            return -cross_entropy(logits, labels, reduction="none")
        return cross_entropy(logits, torch.full_like(labels, threat.target), reduction="none")

    return _descend(model, threat, _batches(model, training, threat), loss, [rate] * _steps(training, epochs))


def fit_clipped(
    model: rbl.Oracle, training: rbl.Examples, threat: rbl.Threat, seed: int, *, epochs: PositiveFloat = 1
) -> Tensor:
    """Lowers a smooth count of survivors, from the best of several short starts.

    Cross-entropy spends the perturbation on images that are already wrong. And one class comes to take most of
    the errors, so without a target each likely class gets a start of its own.
    """
    batches = _batches(model, training, threat)
    images, labels = (torch.cat(parts) for parts in zip(*itertools.islice(batches, 5), strict=True))
    clean = model.logits(images)
    width = margin(clean, labels).abs().mean() / 5
    rivals = leads(clean, labels).argmin(1).bincount().argsort(descending=True)[:_TRIAL_CLASSES].tolist()
    size = threat.eps / (1 if threat.norm == "linf" else math.sqrt(images[0].numel()))

    def survival(target: int | None, widening: float) -> Loss:
        return lambda logits, labels: (goal_margin(logits, labels, target) / (widening * width)).sigmoid()

    def survivors(perturbation: Tensor) -> float:
        return survival(threat.target, 1)(model.logits((images + perturbation).clamp(0, 1)), labels).sum().item()

    targets = rivals if threat.target is None else [threat.target]
    descend = partial(_descend, model, threat, batches, past_clipping=True)
    starts = [descend(survival(t, 4), _cosine(size / 2, _TRIAL_STEPS)) for t in targets]
    return descend(survival(threat.target, 1), _cosine(size / 2, _steps(training, epochs)), min(starts, key=survivors))


def _steps(training: rbl.Examples, epochs: float) -> int:
    return math.ceil(epochs * len(training.labels) / BATCH)


def _cosine(rate: float, steps: int) -> list[float]:
    return [rate * cosine_fade(step, steps) for step in range(steps)]


def _batches(model: rbl.Oracle, training: rbl.Examples, threat: rbl.Threat) -> Batches:
    """Endless, in a new order each epoch, without the target's own images."""
    if threat.target is not None and (training.labels == threat.target).all():
        raise rbl.InputError("Every training image already belongs to the target class.")
    while True:
        for start in (BATCH * torch.randperm(math.ceil(len(training.labels) / BATCH))).tolist():
            labels = torch.tensor(training.labels[start : start + BATCH], device=model.device)
            kept = labels != (-1 if threat.target is None else threat.target)
            if kept.any():
                yield training.images(start, start + len(labels), model.view).to(model.device)[kept], labels[kept]


def _descend(
    model: rbl.Oracle,
    threat: rbl.Threat,
    batches: Batches,
    loss: Loss,
    rates: list[float],
    start: Tensor | None = None,
    past_clipping: bool = False,
) -> Tensor:
    """A pixel that is black in most images gets no true gradient once it goes negative; `past_clipping` frees it."""
    perturbation = torch.zeros_like(next(batches)[0][0]) if start is None else start.clone()
    optimizer = torch.optim.Adam([perturbation])
    for rate, (images, labels) in zip(rates, batches, strict=False):
        moved = images + perturbation
        clipped = moved.clamp(0, 1)
        counts = (clipped == moved) | ((clipped == images) & past_clipping)
        perturbation.grad = (model.gradient(clipped, loss, labels)[1] * counts).sum(0)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        if threat.norm == "linf":
            perturbation.clamp_(-threat.eps, threat.eps)
        else:
            perturbation *= (threat.eps / perturbation.norm()).clamp(max=1)
    return perturbation.detach()
