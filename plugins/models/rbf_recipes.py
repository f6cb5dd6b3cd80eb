"""How the RBF networks are trained."""

import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn.functional import unfold

from robustbench_lite import Training

from .descent import descend, descend_to_convergence

PATCH_IMAGES = 10_000
PATCH_SAMPLE = 200_000


def from_clusters(model: nn.Module, run: Training) -> None:
    _place_centres(model.get_parameter("1.centres"), run.images.flatten(1), run.seed)
    descend_to_convergence(model, run)


def from_scratch(model: nn.Module, run: Training) -> None:
    descend_to_convergence(model, run)


def from_patch_clusters(model: nn.Module, run: Training) -> None:
    patches = unfold(run.images[:PATCH_IMAGES], 5).transpose(1, 2).flatten(0, 1)
    sample = patches[torch.randperm(len(patches))[:PATCH_SAMPLE]]
    _place_centres(model.get_parameter("0.centres"), sample, run.seed)
    descend(model, run, epochs=10, bfloat16=True)


def _place_centres(centres: Tensor, points: Tensor, seed: int) -> None:
    # Most patches are blank, so a random start would put most centres on one point.
    start = "k-means++" if len(centres) < 100 else "random"
    clusters = KMeans(len(centres), init=start, n_init=1, max_iter=30, random_state=seed).fit(points.cpu().numpy())
    centres.detach().copy_(torch.from_numpy(clusters.cluster_centers_))
