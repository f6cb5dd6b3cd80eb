"""Square attack (Andriushchenko et al., 2020): a gradient-free search that redraws one window at a time."""

import math
from collections.abc import Callable
from functools import cache

import torch
from pydantic import PositiveInt
from torch import Tensor

import robustbench_lite as rbl

from .hunt import Hunt

# The window's area halves at each of these queries.
_HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
_DRAWN_AT_ONCE = 200
_STREAM = 1 << 20


def square(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, queries: PositiveInt = 5000) -> Tensor:
    hunt = Hunt(model, batch, threat)
    search_squares(hunt, hunt.rows(), first_points(batch, threat), range(queries - 1), paper_schedule(queries))
    return hunt.best


def paper_schedule(queries: int) -> Callable[[int], float]:
    """The share of the image that the window covers at each query."""
    return lambda query: 0.8 / 2 ** sum(query * 10_000 / queries > halving for halving in _HALVINGS)


def first_points(batch: rbl.Batch, threat: rbl.Threat) -> Tensor:
    """Random vertical stripes in L∞; a grid of bumps with random signs in L2."""
    _, channels, height, width = batch.images.shape
    if threat.norm == "linf":
        change = (batch.rand(_STREAM, (channels, 1, width)) - 0.5).sign()
    else:
        side = max(1, min(height, width) // 5)
        signs = (batch.rand(_STREAM, (channels, -(-height // side), -(-width // side))) - 0.5).sign()
        change = threat.steepest(torch.kron(signs, _bumps(side, side, signs.device))[:, :, :height, :width])
    return threat.project(batch.images + threat.eps * change, batch.images)


def search_squares(
    hunt: Hunt, rows: Tensor, points: Tensor, queries: range, coverage: Callable[[int], float], exact: bool = False
) -> tuple[Tensor, Tensor]:
    """Improve `points`, one for each of `rows`, until their examples fall. Returns the points and their margins."""
    redraw = _redraw_linf if hunt.threat.norm == "linf" else _redraw_l2
    _, channels, height, width = points.shape
    points = points.contiguous().clone()
    margins = hunt.record(rows, points, hunt.model.logits(points, exact))
    for block in (queries[start : start + _DRAWN_AT_ONCE] for start in range(0, len(queries), _DRAWN_AT_ONCE)):
        standing = hunt.standing[rows].nonzero()[:, 0]
        for live in standing.tensor_split(-(-len(standing) // hunt.pool_size)) if len(standing) else ():
            batch, current = hunt.batch[rows[live]], points[live]
            draws = batch.rand(_STREAM + 1 + block.start, (len(block), 5 + channels))
            for turn, query in enumerate(block):
                window = _window_shape(coverage(query), height, width, hunt.threat.norm)
                trial = redraw(current, batch.images, hunt.threat, window, draws[:, turn])
                tried = hunt.note(rows[live], trial, hunt.model.logits(trial, exact))
                # Ties are taken, so that the search can cross flat ground.
                current = trial.where((tried <= margins[live]).view(-1, 1, 1, 1), current)
                margins[live] = margins[live].minimum(tried)
                if (turn + 1) % hunt.patience and turn + 1 < len(block):
                    continue
                hunt.settle()
                if not (going := hunt.standing[rows[live]]).all():
                    live, batch, current, draws = live[going], batch[going], current[going], draws[going]
                    if not len(live):
                        break
            points[live] = current
    return points, margins


def _window_shape(coverage: float, height: int, width: int, norm: str) -> tuple[int, int]:
    side = max(1, round(math.sqrt(coverage * height * width)))
    if norm == "l2":
        side = max(3, side | 1)
    return min(side, height), min(side, width)


def _window(images: Tensor, shape: tuple[int, int], place: Tensor) -> Tensor:
    """Indices into images.flatten(2) of one window per image, at the two fractions in `place`."""
    _, channels, height, width = images.shape
    top, left = (place[:, 0] * (height - shape[0] + 1)).long(), (place[:, 1] * (width - shape[1] + 1)).long()
    down, across = (torch.arange(side, device=images.device) for side in shape)
    return ((top * width + left)[:, None, None] + (down[:, None] * width + across).flatten()).expand(-1, channels, -1)


def _redraw_linf(points: Tensor, images: Tensor, threat: rbl.Threat, shape: tuple[int, int], draws: Tensor) -> Tensor:
    window = _window(images, shape, draws)
    original, old = images.flatten(2).gather(2, window), points.flatten(2).gather(2, window)
    change = torch.where(draws[:, 5:, None] < 0.5, -threat.eps, threat.eps)
    # A draw that would change nothing is turned round, rather than wasting the query.
    idle = ((original + change).clamp_(0, 1) - old).abs_().amax((1, 2), keepdim=True) < threat.eps / 100
    new = (original + torch.where(idle, -change, change)).clamp_(0, 1)
    return points.flatten(2).scatter(2, window, new).view_as(points)


def _redraw_l2(points: Tensor, images: Tensor, threat: rbl.Threat, shape: tuple[int, int], draws: Tensor) -> Tensor:
    """Empty one window, and spend what that frees on bumps in another."""
    filled, emptied = _window(images, shape, draws), _window(images, shape, draws[:, 2:])
    change = (points - images).flatten(2)
    unspent = (threat.eps**2 - change.square().sum((1, 2), keepdim=True)).clamp_min(0) / images.shape[1]
    old = change.gather(2, filled)
    change.scatter_(2, filled, 0)
    freed = (old.square() + change.gather(2, emptied).square()).sum(2, keepdim=True)
    change.scatter_(2, emptied, 0)
    upright, sideways = _bumps(*shape, old.device).flatten(), _bumps(*shape[::-1], old.device).T.flatten()
    bumps = torch.where(draws[:, 4, None, None] < 0.5, upright, sideways) * (draws[:, 5:, None] - 0.5).sign()
    new = torch.nn.functional.normalize(bumps + torch.nn.functional.normalize(old, dim=2), dim=2)
    change.scatter_(2, filled, new * (freed + unspent).sqrt())
    return (images + threat.steepest(change.view_as(images)) * threat.eps).clamp_(0, 1)


@cache
def _bumps(height: int, width: int, device: torch.device) -> Tensor:
    """A peak above a trough, of norm 1."""

    def peak(rows: int) -> Tensor:
        down, across = ((torch.arange(side) - side // 2).abs() for side in (rows, width))
        ring = torch.maximum(down[:, None], across)
        heights = (1 / torch.arange(1, max(rows, width) // 2 + 2).square()).flip(0).cumsum(0).flip(0)[ring]
        return heights / heights.norm()

    bumps = torch.cat([peak(height - height // 2), -peak(height // 2)])
    return (bumps / bumps.norm()).to(device, torch.float32)
