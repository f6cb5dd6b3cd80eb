"""Programs saved by torch.export."""

from pathlib import Path

import torch
from torch import Tensor, nn

from robustbench_lite.contract.errors import InputError


def load_exported(path: Path) -> nn.Module:
    try:
        program = torch.export.load(path)
    except Exception as error:
        raise InputError(f"Cannot read {path} as a torch.export program: {error}") from error
    for node in program.graph.nodes:
        settings = getattr(getattr(node.target, "_schema", None), "arguments", ())
        if any(
            s.name in ("train", "training") and value is True for s, value in zip(settings, node.args, strict=False)
        ):
            raise InputError(f"{path} was exported in training mode, which cannot be undone. Export `model.eval()`.")
    images = next(node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs)
    size = images.meta["val"].shape[0]
    return _FixedBatch(program.module(), size) if isinstance(size, int) else program.module()


class _FixedBatch(nn.Module):
    """A program that was traced at one batch size, made to take any."""

    def __init__(self, model: nn.Module, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size

    def forward(self, images: Tensor) -> Tensor:
        padded = torch.cat([images, images.new_zeros(-len(images) % self.size, *images.shape[1:])])
        return torch.cat([self.model(part) for part in padded.split(self.size)])[: len(images)]
