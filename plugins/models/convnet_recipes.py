"""How the convolutional networks are trained."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from robustbench_lite import Training

from .descent import ascent, descend


def plain(model: nn.Module, run: Training) -> None:
    descend(model, run, epochs=20, bfloat16=True)


def fgsm_training(model: nn.Module, run: Training) -> None:
    """Half of each batch is replaced by its FGSM examples at eps 0.25, made with the true labels."""

    def loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        half = len(images) // 2
        attacked = (images[half:] + 0.25 * ascent(model, images[half:], labels[half:])).clamp(0, 1)
        return cross_entropy(model(torch.cat([images[:half], attacked])), labels)

    descend(model, run, epochs=20, objective=loss, bfloat16=True)


def pgd_training(model: nn.Module, run: Training) -> None:
    """Madry et al.'s training at eps 0.3, with ten steps. Eps grows at first, or the network collapses."""

    def loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        eps = 0.3 * min(1.0, done / 0.15)
        low, high = (images - eps).clamp(min=0), (images + eps).clamp(max=1)
        attacked = (images + eps * (2 * torch.rand_like(images) - 1)).clamp(low, high)
        for _ in range(10):
            attacked = (attacked + eps / 4 * ascent(model, attacked, labels)).clamp(low, high)
        return cross_entropy(model(attacked), labels)

    descend(model, run, epochs=12, objective=loss, rate=2e-3, bfloat16=True)


def distillation(model: nn.Module, run: Training) -> None:
    """Defensive distillation (Papernot et al., 2016): a teacher, then a student of its soft labels, both heated."""
    temperature, teacher = 100, copy.deepcopy(model)

    def teacher_loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        return cross_entropy(model(images).float() / temperature, labels)

    def student_loss(model: nn.Module, images: Tensor, labels: Tensor, done: float) -> Tensor:
        with torch.no_grad():
            soft = (teacher(images).float() / temperature).softmax(1)
        return teacher_loss(model, images, soft, done)

    descend(teacher, run, epochs=4, objective=teacher_loss, rate=3e-3, bfloat16=True)
    teacher.eval()
    descend(model, run, epochs=4, objective=student_loss, rate=3e-3, bfloat16=True)
