"""A search from labels alone, after RayS (Chen and Gu, 2020).

Each example has a ray: one sign per pixel. Blocks of signs are flipped, and a flip is kept if the model then errs
nearer to the image.
"""

import math

import torch
from torch import Tensor

from .hunt import Hunt

_BISECTIONS = 7
_NEARER = 0.995


def search_rays(hunt: Hunt, queries: int) -> None:
    batch, threat = hunt.batch, hunt.threat
    pixels = batch.images[0].numel()
    signs = torch.where(batch.images.flatten(1) > 0.5, -1.0, 1.0)
    radius = torch.ones_like(hunt.margin)
    spent = torch.zeros_like(batch.labels)

    def errs(rows: Tensor, rays: Tensor, radii: Tensor) -> Tensor:
        images = batch.images[rows]
        points = (images + (rays * radii[:, None]).view_as(images)).clamp_(0, 1)
        wrong = hunt.model.logits(points, exact=True).argmax(1) != batch.labels[rows]
        spent[rows] += 1
        inside = wrong & (threat.size(points - images) <= threat.eps)
        hunt.best[rows[inside]] = points[inside]
        hunt.confirm(rows[inside])
        return wrong

    def attempt(rows: Tensor, rays: Tensor) -> None:
        high = radius[rows] * _NEARER
        nearer = errs(rows, rays, high)
        rows, rays, high = rows[nearer], rays[nearer], high[nearer]
        low = high / 2
        for _ in range(_BISECTIONS if len(rows) else 0):
            middle = (low + high) / 2
            wrong = errs(rows, rays, middle)
            low, high = low.where(wrong, middle), middle.where(wrong, high)
        signs[rows], radius[rows] = rays, high

    attempt(hunt.rows(), signs.clone())
    while True:
        for level in range(1, math.ceil(math.log2(pixels)) + 2):
            for block in torch.arange(pixels).tensor_split(min(2**level, pixels)):
                rows = (hunt.standing & (spent < queries)).nonzero()[:, 0]
                if not len(rows):
                    return
                rays = signs[rows]
                rays[:, block] *= -1
                attempt(rows, rays)
