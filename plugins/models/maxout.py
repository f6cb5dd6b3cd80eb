"""The maxout network of Goodfellow et al. (2013)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .ensemble import Ensemble

UNITS, PIECES, MAX_NORM = 240, 5, 1.9365


class Maxout(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(784, UNITS * PIECES)
        self.second = nn.Linear(UNITS, UNITS * PIECES)
        self.last = nn.Linear(UNITS, 10)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.hidden(images))

    def hidden(self, images: Tensor) -> Tensor:
        return _largest_piece(self.first(functional.dropout(images.flatten(1), 0.2, self.training)))

    def head(self, hidden: Tensor) -> Tensor:
        hidden = _largest_piece(self.second(functional.dropout(hidden, 0.5, self.training)))
        return self.last(functional.dropout(hidden, 0.5, self.training))

    @torch.no_grad()
    def limit_norms(self) -> None:
        for layer in (self.first, self.second, self.last):
            layer.weight.mul_((MAX_NORM / layer.weight.norm(dim=1, keepdim=True)).clamp_(max=1))


def twelve() -> nn.Module:
    return Ensemble(Maxout() for _ in range(12))


def _largest_piece(pieces: Tensor) -> Tensor:
    return pieces.unflatten(1, (PIECES, UNITS)).amax(1)
