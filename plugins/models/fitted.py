"""A base for models that scikit-learn fits and torch runs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Fitted(nn.Module):
    """Its buffers take whatever shape fitting, or a file of weights, gives them."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        for name in buffers:
            self.register_buffer(name, torch.empty(0))

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        self._buffers.update({name: torch.empty_like(state_dict[name]) for name in self._buffers if name in state_dict})
        return super().load_state_dict(state_dict, *args, **kwargs)
