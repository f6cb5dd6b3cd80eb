"""A denoising autoencoder in front of the model (Gu and Rigazio, 2015)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

import robustbench_lite as rbl

from ..models.descent import descend

_NOISE = 0.3


def autoencoder(model: nn.Module) -> nn.Module:
    denoiser = rbl.trained(_denoiser, _learn_to_denoise, "mnist", "autoencoder")
    return rbl.Preprocessed(model, nn.Sequential(denoiser, nn.Sigmoid()))


def _denoiser() -> nn.Module:
    layers = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(256, 784), nn.Unflatten(1, (1, 28, 28)))


def _learn_to_denoise(denoiser: nn.Module, run: rbl.Training) -> None:
    def loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        noise = _NOISE * torch.rand_like(images[:, :, :1, :1]) * torch.randn_like(images)
        return binary_cross_entropy_with_logits(model((images + noise).clamp(0, 1)), images)

    descend(denoiser, run, epochs=8, objective=loss, rate=2e-3, bfloat16=True)
