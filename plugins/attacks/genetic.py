"""A genetic algorithm over pixels (Vidnerová and Neruda, 2016). The ball takes the place of their distance penalty."""

from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .evolution import Species, evolve, offspring
from .hunt import Hunt


def genetic(
    model: rbl.Oracle,
    batch: rbl.Batch,
    threat: rbl.Threat,
    *,
    queries: PositiveInt = 5000,
    population: Annotated[int, Field(ge=2)] = 10,
) -> Tensor:
    """A gene is a pixel's change, from -1 to 1."""

    def first(batch: rbl.Batch) -> Tensor:
        return (batch.rand(0, (population, batch.images[0].numel())) - 0.5).sign()

    def breed(batch: rbl.Batch, genes: Tensor, losses: Tensor, stream: int) -> Tensor:
        return offspring(batch, genes, losses, stream, rate=0.05, spread=4).clamp_(-1, 1)

    def render(batch: rbl.Batch, genes: Tensor) -> Tensor:
        change = genes.view(-1, *batch.images.shape[1:])
        change = (change if threat.norm == "linf" else threat.steepest(change)).unflatten(0, genes.shape[:2])
        return batch.images[:, None].add(change, alpha=threat.eps).clamp_(0, 1).flatten(0, 1)

    return evolve(Hunt(model, batch, threat), Species(population, first, breed, render), queries)
