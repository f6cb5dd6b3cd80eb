"""A threat model, and the geometry of its ball."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from robustbench_lite.contract.batch import Batch

_TINY = 1e-30
_L2_REFINEMENTS = 2
_L1_BISECTIONS = 24


@dataclass(frozen=True)
class Threat:
    """The attacker may move an image by `eps` in `norm`, within [0, 1]. With `target`, it aims for that class.

    L0 counts the pixels that change, in any channel.
    """

    norm: str
    eps: float
    target: int | None = None

    def size(self, change: Tensor) -> Tensor:
        """The norm of each row."""
        if self.norm == "l0":
            return change.ne(0).any(1).flatten(1).sum(1).float()
        if self.norm == "l2":
            return _length(change).flatten()
        return change.flatten(1).abs().amax(1) if self.norm == "linf" else change.flatten(1).abs().sum(1)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of norm 1 that gains most along `gradient`, in L∞ or L2."""
        if self.norm == "linf":
            return gradient.sign()
        # Squaring a very small or large gradient would leave float32's range.
        scaled = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(_TINY)
        return scaled.div_(_length(scaled).clamp_min(_TINY))

    def projector(self, images: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that takes points to the nearest allowed ones around `images`."""
        if self.norm == "linf":
            low, high = (images - self.eps).clamp_(min=0), (images + self.eps).clamp_(max=1)
            return lambda points: points.clamp(low, high)
        project = {"l2": self._project_l2, "l1": self._project_l1, "l0": self._project_l0}[self.norm]
        return lambda points: project(points, images)

    def project(self, points: Tensor, images: Tensor) -> Tensor:
        return self.projector(images)(points)

    def random_start(self, batch: Batch, stream: int | Tensor) -> Tensor:
        """A random allowed point around each image."""
        noise = batch.rand(stream).mul_(2).sub_(1)
        change = noise if self.norm == "linf" else self.steepest(noise)
        return self.project(batch.images.add(change, alpha=self.eps), batch.images)

    def _project_l2(self, points: Tensor, images: Tensor) -> Tensor:
        # The nearest point of ball and box is clip(x + t * change) for one t. Scaling and then clipping leaves
        # part of eps unspent, so t is raised towards its true value; every iterate is inside the ball.
        change = points - images
        scale = (self.eps / _length(change).clamp_min(_TINY)).clamp_(max=1)
        room = torch.where(change > 0, 1 - images, images)
        extent = change.abs()
        for _ in range(_L2_REFINEMENTS):
            wanted = extent * scale
            spent = _length(torch.minimum(wanted, room)).square()
            growing = _length(wanted.mul_(wanted < room)).square()
            growth = (1 + (self.eps**2 - spent).clamp_min(0) / growing.clamp_min(_TINY)).sqrt()
            scale = (scale * growth).nan_to_num_(0).clamp_(max=1)
        return torch.addcmul(images, change, scale).clamp_(0, 1)

    def _project_l1(self, points: Tensor, images: Tensor) -> Tensor:
        # Every change shrinks by one amount, found by bisection.
        change = points - images
        extent, room = change.abs(), torch.where(change > 0, 1 - images, images)
        high = extent.amax((1, 2, 3), keepdim=True) * (self.size(extent.minimum(room)) > self.eps).view(-1, 1, 1, 1)
        low = torch.zeros_like(high)
        for _ in range(_L1_BISECTIONS):
            middle = (low + high) / 2
            fits = (self.size((extent - middle).clamp_(min=0).minimum(room)) <= self.eps).view(-1, 1, 1, 1)
            low, high = low.where(fits, middle), middle.where(fits, high)
        return images + change.sign() * (extent - high).clamp_(min=0).minimum(room)

    def _project_l0(self, points: Tensor, images: Tensor) -> Tensor:
        points = points.clamp(0, 1)
        moved = (points - images).square().sum(1).flatten(1)
        largest = moved.topk(min(int(self.eps), moved.shape[1])).indices
        kept = torch.zeros_like(moved, dtype=torch.bool).scatter_(1, largest, True)
        return points.where(kept.view_as(images[:, :1]), images)


def _length(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=(1, 2, 3), keepdim=True)
