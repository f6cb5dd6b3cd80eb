"""The gradient-descent loops that the recipes share."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from robustbench_lite import Training, has_fast_bfloat16

BATCH = 100
HELD_OUT = 5000
PATIENCE = 5

# (model, images, labels, fraction of training done) -> loss
Objective = Callable[[nn.Module, Tensor, Tensor, float], Tensor]


def plain_loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
    return cross_entropy(model(images), labels)


def ascent(model: nn.Module, images: Tensor, labels: Tensor | None) -> Tensor:
    """The sign of the loss's gradient, without dropout; with no `labels`, against the model's own predictions."""
    images = images.detach().requires_grad_()
    logits = model.eval()(images)
    (gradient,) = torch.autograd.grad(cross_entropy(logits, logits.argmax(1) if labels is None else labels), images)
    model.train()
    return gradient.sign()


def descend(
    model: nn.Module,
    run: Training,
    epochs: int,
    objective: Objective = plain_loss,
    rate: float = 1e-3,
    bfloat16: bool = False,
) -> None:
    """Adam, with the learning rate falling to zero along a cosine."""
    device = run.images.device
    model.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    total = epochs * math.ceil(len(run.labels) / BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total)
    for epoch in range(epochs):
        losses = []
        for rows in torch.randperm(len(run.labels)).split(BATCH):
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16 and has_fast_bfloat16(device)):
                loss = objective(model, run.images[rows], run.labels[rows], schedule.last_epoch / total)
            losses.append(_update(optimizer, loss))
            schedule.step()
        run.report(f"epoch {epoch + 1} of {epochs}: loss {torch.stack(losses).mean():.4f}")


def descend_to_convergence(model: nn.Module, run: Training, rate: float = 3e-3, max_epochs: int = 1000) -> None:
    """Adam until the held-out loss stops falling, then a few epochs on all the images."""
    fitting = replace(run, images=run.images[:-HELD_OUT], labels=run.labels[:-HELD_OUT])
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    best_loss, best_epoch = math.inf, 0
    for epoch in itertools.count(1):
        for rows in torch.randperm(len(fitting.labels)).split(BATCH):
            _update(optimizer, cross_entropy(model(fitting.images[rows]), fitting.labels[rows]))
        with torch.no_grad():
            loss = cross_entropy(model(run.images[-HELD_OUT:]), run.labels[-HELD_OUT:]).item()
        run.report(f"epoch {epoch}: held-out loss {loss:.4f}")
        if loss < 0.99 * best_loss:
            best_loss, best_epoch = loss, epoch
        if epoch - best_epoch >= PATIENCE or epoch >= max_epochs:
            break
    descend(model, run, PATIENCE, rate=rate)


def _update(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()
