"""Networks of Gaussian units, exp(-beta * |x - c|^2).

The squared distance is expanded to |x|^2 - 2 x.c + |c|^2, so a layer is one matrix product or convolution.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class RBF(nn.Module):
    def __init__(self, inputs: int, units: int, beta: float) -> None:
        super().__init__()
        self.centres = nn.Parameter(0.2 * torch.rand(units, inputs))
        self.log_beta = nn.Parameter(torch.full((units,), math.log(beta)))

    def forward(self, x: Tensor) -> Tensor:
        closeness = functional.linear(2 * x, self.centres, -self.centres.square().sum(1))
        return ((closeness - x.square().sum(1, keepdim=True)) * self.log_beta.exp()).exp()


class RBFolution(nn.Module):
    """A Gaussian unit slid over a grey image, as a convolution slides a dot product, then 2x2 max pooling."""

    def __init__(self, units: int, size: int, beta: float) -> None:
        super().__init__()
        self.size = size
        self.centres = nn.Parameter(torch.rand(units, size * size))
        self.log_beta = nn.Parameter(torch.full((units,), math.log(beta)))

    def forward(self, x: Tensor) -> Tensor:
        beta = self.log_beta.exp()[:, None]
        # One convolution over the channels (x, x^2) gives the whole exponent.
        kernel = torch.stack([2 * beta * self.centres, -beta.expand_as(self.centres)], 1)
        bias = -(beta * self.centres.square()).sum(1)
        powers = torch.cat([x, x.square()], 1).contiguous(memory_format=torch.channels_last)
        exponent = functional.conv2d(powers, kernel.unflatten(2, (self.size, self.size)), bias, padding="same")
        return functional.max_pool2d(exponent, 2).exp()


def _shallow(units: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), RBF(784, units, beta=0.02), nn.Linear(units, 10))


def rbf_500() -> nn.Module:
    return _shallow(500)


def rbf_1000() -> nn.Module:
    return _shallow(1000)


def two_layer_rbf() -> nn.Module:
    return nn.Sequential(nn.Flatten(), RBF(784, 500, beta=0.02), RBF(500, 125, beta=0.1), nn.Linear(125, 10))


def rbfolutional() -> nn.Module:
    return nn.Sequential(
        RBFolution(32, 5, beta=1.0),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 30),
        nn.ReLU(),
        nn.Linear(30, 10),
    )
