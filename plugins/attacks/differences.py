"""Gradients estimated from scores alone."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

import robustbench_lite as rbl

# Larger images are probed in square tiles.
_MAX_PROBES = 3072
_PROBES_AT_ONCE = 1 << 22


def estimated_gradient(model: rbl.Oracle, threat: rbl.Threat) -> Callable[..., tuple[Tensor, Tensor]]:
    """A stand-in for `model.gradient`. Its differences span the ball, so they also see steps, as in a tree."""

    def gradient(
        images: Tensor, loss: Callable[..., Tensor], *per_example: Tensor, **_: object
    ) -> tuple[Tensor, Tensor]:
        channels, height, width = images.shape[1:]
        side = math.ceil(math.sqrt(images[0].numel() / _MAX_PROBES))
        rows, columns = (torch.arange(length, device=images.device) // side for length in (height, width))
        tile = rows[:, None] * (columns[-1] + 1) + columns
        tile = torch.stack([tile + channel * (tile.max() + 1) for channel in range(channels)])
        probes = torch.arange(int(tile.max()) + 1, device=images.device)
        step = min(threat.eps if threat.norm == "linf" else threat.eps / 10 / side, 0.5)
        logits, slopes = model.logits(images, exact=True), []
        for index, image in enumerate(images):
            brightness = image.new_zeros(len(probes)).index_add_(0, tile.flatten(), image.flatten() - 0.5)
            inwards = torch.where(brightness > 0, -step, step)
            moved = (image + inwards[tile]).clamp(0, 1)
            parts = probes.split(max(1, _PROBES_AT_ONCE // image.numel()))
            scores = torch.cat(
                [model.logits(moved.where(tile == part.view(-1, 1, 1, 1), image), True) for part in parts]
            )
            values = loss(
                torch.cat([scores, logits[index, None]]), *(a[index].expand(len(scores) + 1) for a in per_example)
            )
            slopes.append(((values[:-1] - values[-1]) / inwards)[tile])
        return logits, torch.stack(slopes).nan_to_num(0)

    return gradient
