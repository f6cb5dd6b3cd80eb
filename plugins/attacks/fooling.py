"""Fooling images (Nguyen, Yosinski and Clune, 2015): made from nothing, yet taken for a class with confidence.

Each example gives only its label, which is the class to aim for, and its seed. They may lie anywhere in [0, 1].
"""

import math
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .descent import restart
from .evolution import Species, evolve, offspring
from .hunt import Hunt
from .losses import log_odds
from .pgd import FixedSteps

_ENOUGH = math.log(0.999 / 0.001)
_POPULATION = 20
_NODES = 9


class _ConfidenceHunt(Hunt):
    def __init__(self, model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> None:
        if threat.eps != 1:
            raise rbl.InputError("Fooling images start from no image, so give them `eps: 1`.")
        # Mid-grey, so that nothing of the real image is left even in a random start.
        super().__init__(model, rbl.Batch(torch.full_like(batch.images, 0.5), batch.labels, batch.keys), threat)

    def shortfall(self, logits: Tensor, labels: Tensor) -> Tensor:
        return _ENOUGH - log_odds(logits, labels)

    def confirm(self, rows: Tensor) -> None:
        self.standing[rows] = False


def ascent(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, steps: PositiveInt = 100) -> Tensor:
    hunt = _ConfidenceHunt(model, batch, threat)
    restart(hunt, FixedSteps(steps, 0.05), hunt.shortfall, stream=0)
    return hunt.best


def direct(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, queries: PositiveInt = 4000) -> Tensor:
    species = Species(
        _POPULATION,
        lambda batch: batch.rand(0, (_POPULATION, batch.images[0].numel())),
        lambda batch, genes, losses, stream: offspring(batch, genes, losses, stream, rate=0.05, spread=1).clamp_(0, 1),
        lambda batch, genes: genes.view(-1, *batch.images.shape[1:]),
    )
    return evolve(_ConfidenceHunt(model, batch, threat), species, queries)


def cppn(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, queries: PositiveInt = 4000) -> Tensor:
    """The genes are the weights of a network, of fixed shape, from a pixel's position to its colour."""
    _, channels, height, width = batch.images.shape
    down, across = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in (height, width)), indexing="ij")
    places = torch.stack([down, across, down.hypot(across), torch.ones_like(down)]).flatten(1).to(batch.images)
    sizes = [4 * _NODES, _NODES * _NODES, _NODES * channels]

    def render(batch: rbl.Batch, genes: Tensor) -> Tensor:
        first, second, last = genes.flatten(0, 1).split(sizes, 1)
        nodes = _activate(2 * first.view(-1, _NODES, 4) @ places)
        nodes = _activate(second.view(-1, _NODES, _NODES) @ nodes)
        return (3 * last.view(-1, channels, _NODES) @ nodes).sigmoid_().view(-1, channels, height, width)

    species = Species(
        _POPULATION,
        lambda batch: 2 * batch.rand(0, (_POPULATION, sum(sizes))) - 1,
        partial(offspring, rate=0.05, spread=0.5),
        render,
    )
    return evolve(_ConfidenceHunt(model, batch, threat), species, queries)


def _activate(nodes: Tensor) -> Tensor:
    waves, bells, steps = nodes.chunk(3, 1)
    return torch.cat([waves.sin(), (-bells.square()).exp(), steps.tanh()], 1)
