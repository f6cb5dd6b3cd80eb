"""Several models as one."""

import torch
from torch import Tensor, nn

import robustbench_lite as rbl


class Ensemble(nn.ModuleList):
    """Its logits are the logarithm of its members' summed probabilities."""

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images).float().log_softmax(1) for member in self]).logsumexp(0)


def ensemble(*, members: list[str]) -> nn.Module:
    return Ensemble(rbl.load_model(member) for member in members)
