"""Models that played no part in tuning `cascade`. Those that need training are trained once and cached."""

import sys
from pathlib import Path

import numpy as np
import platformdirs
import torch
from common import DEVICE, SHARED
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

import robustbench_lite as rbl
from robustbench_lite_plugins.datasets.idx import read_idx
from robustbench_lite_plugins.models.convnet import narrow_cnn
from robustbench_lite_plugins.models.descent import descend

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
CACHE = platformdirs.user_cache_path("robustbench-lite-benchmarks")


def fashion(prefix):
    images, labels = (read_idx(FASHION / f"{prefix}-{part}-ubyte.gz") for part in ("images-idx3", "labels-idx1"))
    return torch.tensor(images)[:, None] / 255, torch.tensor(labels).long()


def cifar(name):
    arrays = np.load(SHARED / "data/cifar10" / f"{name}.npz")
    return torch.tensor(arrays["images"]).permute(0, 3, 1, 2).contiguous() / 255, torch.tensor(arrays["labels"]).long()


def batch_norm_net():
    def block(inputs, outputs, stride):
        return nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)

    layers = [*block(3, 16, 2), *block(16, 32, 1), *block(32, 64, 2), *block(64, 64, 2)]
    return rbl.Normalized(nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10)), 0.47, 0.25)


class WideBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.entry = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        first, second = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.body = nn.Sequential(first, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), second)
        self.skip = None if inputs == outputs else nn.Conv2d(inputs, outputs, 1, stride, bias=False)

    def forward(self, features):
        entered = self.entry(features)
        return self.body(entered) + (features if self.skip is None else self.skip(entered))


def wide_resnet():
    """WideResNet-28-10 (Zagoruyko and Komodakis, 2016)."""
    layers = [nn.Conv2d(3, 16, 3, 1, 1, bias=False)]
    for inputs, outputs, stride in ((16, 160, 1), (160, 320, 2), (320, 640, 2)):
        layers += [WideBlock(inputs, outputs, stride), *(WideBlock(outputs, outputs, 1) for _ in range(3))]
    head = nn.BatchNorm2d(640), nn.ReLU(inplace=True), nn.AvgPool2d(8), nn.Flatten(), nn.Linear(640, 10)
    return rbl.Normalized(nn.Sequential(*layers, *head), 0.47, 0.25)


def adversarial_loss(eps, steps):
    def loss(model, images, labels, done):
        attacked = images + eps * (2 * torch.rand_like(images) - 1)
        for _ in range(steps):
            (gradient,) = torch.autograd.grad(cross_entropy(model(attacked.requires_grad_()), labels), attacked)
            attacked = attacked.detach() + 1.5 * eps / steps * gradient.sign()
            attacked = attacked.clamp(images - eps, images + eps).clamp(0, 1)
        return cross_entropy(model(attacked), labels)

    return loss


def trained(name, build, load_data, epochs, objective, rate=2e-3):
    torch.manual_seed(0)
    model, path = build(), CACHE / f"{name}.safetensors"
    if not path.exists():
        images, labels = (tensor.to(DEVICE) for tensor in load_data())
        training = rbl.Training(images, labels, 0, lambda line: print(name, line, file=sys.stderr))
        descend(model.to(DEVICE), training, epochs, objective, rate, bfloat16=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        save_file({key: value.contiguous() for key, value in model.state_dict().items()}, path)
    model = build()
    model.load_state_dict(load_file(path))
    return model.eval()


def fashion_model():
    return trained("fashion-pgd", narrow_cnn, lambda: fashion("train"), 4, adversarial_loss(0.1, 4))


def batch_norm_model():
    return trained("cifar-bn", batch_norm_net, lambda: cifar("train-first-10000"), 15, adversarial_loss(4 / 255, 1))


def wide_resnet_model():
    def data():
        return (tensor[:4000] for tensor in cifar("train-first-10000"))

    return trained("cifar-wrn", wide_resnet, data, 20, adversarial_loss(8 / 255, 2), rate=5e-4)
