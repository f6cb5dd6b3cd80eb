"""The loop behind the evolutionary attacks: a population for each example, all scored in one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import robustbench_lite as rbl

from .hunt import Hunt

_POOL_VALUES = 1 << 21


@dataclass(frozen=True)
class Species:
    """Genes are shaped (examples, population, genes)."""

    population: int
    first: Callable[[rbl.Batch], Tensor]
    breed: Callable[[rbl.Batch, Tensor, Tensor, int], Tensor]
    """(batch, genes, their losses, random stream) -> children."""
    render: Callable[[rbl.Batch, Tensor], Tensor]
    """(batch, genes) -> images, the populations one after another."""


def evolve(hunt: Hunt, species: Species, queries: int) -> Tensor:
    """A child takes the place of the individual in its slot unless it is worse."""
    if queries < species.population:
        raise rbl.InputError(f"`queries` must be at least the population, {species.population}.")

    def score(rows: Tensor, batch: rbl.Batch, genes: Tensor) -> Tensor:
        images = species.render(batch, genes)
        return hunt.record(rows.repeat_interleave(species.population), images, hunt.model.logits(images)).view(
            len(rows), -1
        )

    for rows in hunt.rows().split(max(1, _POOL_VALUES // (species.population * hunt.batch.images[0].numel()))):
        batch = hunt.batch[rows]
        genes = species.first(batch)
        losses = score(rows, batch, genes)
        for generation in range(1, queries // species.population):
            if not (going := hunt.standing[rows]).all():
                rows, batch, genes, losses = rows[going], batch[going], genes[going], losses[going]
            if not len(rows):
                break
            children = species.breed(batch, genes, losses, 2 * generation)
            tried = score(rows, batch, children)
            genes, losses = children.where((tried <= losses)[:, :, None], genes), losses.minimum(tried)
    return hunt.best


def pick(genes: Tensor, slots: Tensor) -> Tensor:
    """The individuals in `slots`, which is shaped (examples, population)."""
    return genes[torch.arange(len(genes), device=genes.device)[:, None], slots]


def offspring(batch: rbl.Batch, genes: Tensor, losses: Tensor, stream: int, rate: float, spread: float) -> Tensor:
    """Tournaments of two, two-point crossover, then Gaussian noise on a share `rate` of the genes."""
    _, population, length = genes.shape
    mutations = max(1, round(rate * length))
    draws = batch.rand(stream, (population, 6 + 2 * mutations))
    rivals = (draws[:, :, :4] * population).long().unbind(2)
    winners = (a.where(losses.gather(1, a) <= losses.gather(1, b), b) for a, b in (rivals[:2], rivals[2:]))
    mother, father = (pick(genes, slots) for slots in winners)
    place = torch.arange(length, device=genes.device) / length
    children = mother.where((place < draws[:, :, 4:5]) == (place < draws[:, :, 5:6]), father)
    places, chances = draws[:, :, 6:].chunk(2, 2)
    return children.scatter_add_(2, (places * length).long(), spread * torch.special.ndtri(chances.clamp(min=1e-6)))
