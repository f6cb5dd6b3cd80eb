"""Linear models, on which the best attack has a closed form."""

import torch
from torch import nn

EPS = 0.004
L2_EPS = 0.045


def problem(classes=10, count=64, shape=(3, 8, 8), seed=0):
    """A model, and images that keep clear of 0 and 1, all classified correctly."""
    generator = torch.Generator().manual_seed(seed)
    x = 0.25 + 0.5 * torch.rand(count, *shape, generator=generator)
    layer = nn.utils.skip_init(nn.Linear, x[0].numel(), classes)
    weight = torch.randn(layer.weight.shape, generator=generator)
    layer.load_state_dict({"weight": weight, "bias": -weight.sum(1) / 2})
    model = nn.Sequential(nn.Flatten(), layer).eval()
    return model, x, model(x).argmax(1)


@torch.no_grad()
def distances(model, x, y, norm="linf"):
    """Each example's exact distance to an error."""
    weight, logits = model[1].weight, model(x)
    lengths = (weight[y][:, None] - weight).norm(p={"linf": 1, "l2": 2}[norm], dim=2)
    leads = logits.gather(1, y[:, None]) - logits
    return (leads / lengths).scatter(1, y[:, None], torch.inf).amin(1)


def truly_robust(model, x, y, eps=EPS, norm="linf"):
    robust = distances(model, x, y, norm) > eps
    assert 0 < robust.sum() < len(robust), "the problem must tell a good attack from a bad one"
    return robust


def true_accuracy(model, x, y, eps=EPS, norm="linf"):
    return truly_robust(model, x, y, eps, norm).double().mean().item()


class Wrapped(nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, x):
        return self.function(self.model, x)
