"""Decision trees and random forests. They have no gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor

from robustbench_lite import Training

from .fitted import Fitted

DEPTH = 18


class Forest(Fitted):
    """All trees' nodes in one table. A leaf is its own child."""

    roots: Tensor
    pixels: Tensor
    thresholds: Tensor
    children_of: Tensor
    votes: Tensor

    def __init__(self) -> None:
        super().__init__("roots", "pixels", "thresholds", "children_of", "votes")

    def forward(self, images: Tensor) -> Tensor:
        rows, nodes = images.flatten(1), self.roots.expand(len(images), -1)
        for _ in range(DEPTH):
            right = rows.gather(1, self.pixels.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children_of.take(2 * nodes + right)
        return torch.nn.functional.embedding_bag(nodes, self.votes)

    def copy(self, trees: Sequence[Any]) -> None:
        starts = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        pairs = [np.stack([tree.children_left, tree.children_right], 1) for tree in trees]
        children = [np.where(p < 0, np.arange(len(p))[:, None], p) + s for p, s in zip(pairs, starts, strict=True)]
        self.roots, self.children_of = torch.tensor(starts), torch.tensor(np.concatenate(children))
        self.pixels = torch.tensor(np.concatenate([tree.feature for tree in trees])).clamp(min=0)
        exact = np.concatenate([tree.threshold for tree in trees])
        # Rounded down, or a pixel just above a threshold would take the wrong branch.
        nearest = exact.astype(np.float32)
        self.thresholds = torch.tensor(np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest))
        self.votes = torch.tensor(np.concatenate([tree.value[:, 0] for tree in trees])).float()


def fit_tree(model: Forest, run: Training) -> None:
    model.copy([_fit(DecisionTreeClassifier(max_depth=DEPTH, random_state=run.seed), run).tree_])


def fit_forest(model: Forest, run: Training) -> None:
    forest = _fit(RandomForestClassifier(30, max_depth=DEPTH, random_state=run.seed), run)
    model.copy([tree.tree_ for tree in forest.estimators_])


def _fit(estimator: Any, run: Training) -> Any:
    run.report(f"fitting to {len(run.labels)} images")
    return estimator.fit(run.images.flatten(1).cpu().numpy(), run.labels.cpu().numpy())
