"""The one-pixel attack (Su, Vargas and Sakurai, 2019): differential evolution over eps pixels."""

from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .evolution import Species, evolve, pick
from .hunt import Hunt


def one_pixel(
    model: rbl.Oracle,
    batch: rbl.Batch,
    threat: rbl.Threat,
    *,
    queries: PositiveInt = 2000,
    population: Annotated[int, Field(ge=4)] = 40,
) -> Tensor:
    """Each pixel has genes in [0, 1] for its row, its column and its channels."""
    _, channels, height, width = batch.images.shape
    length = int(threat.eps) * (2 + channels)

    def breed(batch: rbl.Batch, genes: Tensor, losses: Tensor, stream: int) -> Tensor:
        draws = batch.rand(stream, (population, 3 + length))
        base, plus, minus = (pick(genes, slots) for slots in (draws[:, :, :3] * population).long().unbind(2))
        return (base + 0.5 * (plus - minus)).clamp_(0, 1).where(draws[:, :, 3:] < max(0.3, 3 / length), genes)

    def render(batch: rbl.Batch, genes: Tensor) -> Tensor:
        pixels = genes.view(-1, int(threat.eps), 2 + channels).transpose(1, 2)
        places = (pixels[:, :1] * (height - 1)).round() * width + (pixels[:, 1:2] * (width - 1)).round()
        # Stretched, since the extreme values nearly always do most harm.
        colours = (3 * pixels[:, 2:] - 1).clamp_(0, 1)
        images = batch.images.repeat_interleave(population, 0)
        return images.flatten(2).scatter_(2, places.long().expand_as(colours), colours).view_as(images)

    species = Species(population, lambda batch: batch.rand(0, (population, length)), breed, render)
    return evolve(Hunt(model, batch, threat), species, queries)
