"""Support vector machines with a Gaussian kernel, one for each class against the rest."""

import numpy as np
import torch
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from torch import Tensor
from torch.nn import functional

from robustbench_lite import Training

from .fitted import Fitted

# Fitting grows with the square of this.
IMAGES = 10_000
GAMMA = 0.02
PENALTY = 5


class SupportVectors(Fitted):
    vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor

    def __init__(self) -> None:
        super().__init__("vectors", "coefficients", "intercepts")

    def forward(self, images: Tensor) -> Tensor:
        rows = images.flatten(1)
        closeness = functional.linear(2 * rows, self.vectors, -self.vectors.square().sum(1))
        kernel = (GAMMA * (closeness - rows.square().sum(1, keepdim=True))).exp()
        return functional.linear(kernel, self.coefficients, self.intercepts)


def fit(model: SupportVectors, run: Training) -> None:
    rows, labels = run.images[:IMAGES].flatten(1).cpu().numpy(), run.labels[:IMAGES].cpu().numpy()
    kernel = rbf_kernel(rows, gamma=GAMMA).astype(np.float64)
    coefficients, intercepts = np.zeros((labels.max() + 1, len(rows)), np.float32), []
    for label, row in enumerate(coefficients):
        machine = SVC(C=PENALTY, kernel="precomputed").fit(kernel, labels == label)
        row[machine.support_] = machine.dual_coef_[0]
        intercepts.append(machine.intercept_[0])
        run.report(f"class {label}: {len(machine.support_)} support vectors")
    used = coefficients.any(0)
    model.vectors, model.coefficients = torch.from_numpy(rows[used]), torch.from_numpy(coefficients[:, used])
    model.intercepts = torch.tensor(intercepts, dtype=torch.float32)
