"""Other libraries' attacks, run on the model as it is and judged by the referee."""

import inspect
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

import robustbench_lite as rbl

_FEW_CLASSES = "not-standard: AutoAttack's targeted loss needs four classes, so that stage was left out"


class _AsModule(nn.Module):
    def __init__(self, model: rbl.Oracle) -> None:
        super().__init__()
        self.forward = model.plain  # type: ignore[assignment]
        # The libraries read the device off the first parameter.
        self.anchor = nn.Parameter(torch.zeros(1, device=model.device), requires_grad=False)
        self.eval()


def autoattack(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat) -> Tensor:
    library = rbl.require("pyautoattack", "robustbench-lite[autoattack]")
    settings = {"norm": threat.norm.capitalize(), "eps": threat.eps, "seed": 0, "device": model.device}
    attack = library.AutoAttack(_AsModule(model), **settings)
    attack.apgd_targeted.n_target_classes = attack.fab.n_target_classes = min(9, model.classes - 1)
    if model.classes < 4:
        attack.attacks_to_run.remove("apgd-t")
        model.flag(_FEW_CLASSES)
    return attack.run_standard_evaluation(batch.images, batch.labels, batch_size=model.batch_size)[0]


def foolbox(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, method: str, **settings: Any) -> Tensor:
    library = rbl.require("foolbox", "robustbench-lite[foolbox]")
    attack = _make(_find(library.attacks, method), settings)
    wrapped = library.PyTorchModel(_AsModule(model).eval(), (0, 1), model.device)
    parts = zip(batch.images.split(model.batch_size), batch.labels.split(model.batch_size), strict=True)
    return torch.cat([attack(wrapped, images, labels, epsilons=threat.eps)[1] for images, labels in parts])


def torchattacks(model: rbl.Oracle, batch: rbl.Batch, threat: rbl.Threat, *, method: str, **settings: Any) -> Tensor:
    kind = _find(rbl.require("torchattacks", "robustbench-lite[torchattacks]"), method)
    known = {"eps": threat.eps, "norm": threat.norm.capitalize(), "n_classes": model.classes}
    known = {name: value for name, value in known.items() if name in inspect.signature(kind).parameters}
    attack = _make(kind, {"model": _AsModule(model), **known, **settings})
    parts = zip(batch.images.split(model.batch_size), batch.labels.split(model.batch_size), strict=True)
    found = torch.cat([attack(images, labels) for images, labels in parts]).detach()
    # An attack with no eps looks for the nearest error, and has failed where that is outside the ball.
    inside = (threat.size(found - batch.images) <= threat.eps).view(-1, 1, 1, 1)
    return found if "eps" in known else found.where(inside, batch.images)


def _find(library: ModuleType, method: str) -> type:
    kinds = {name.lower(): kind for name, kind in vars(library).items() if isinstance(kind, type)}
    if method.lower() not in kinds:
        raise rbl.InputError(f"{library.__name__} has no attack '{method}'. {rbl.nearest(method, kinds)}")
    return kinds[method.lower()]


def _make(kind: type, settings: dict[str, Any]) -> Any:
    try:
        return kind(**settings)
    except TypeError as error:
        raise rbl.InputError(f"Cannot set up {kind.__name__}: {error}") from error
