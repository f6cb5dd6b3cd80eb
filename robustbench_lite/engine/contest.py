"""One attack on one batch, over a sweep of eps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.errors import RefereeError
from robustbench_lite.contract.plugins import Attack
from robustbench_lite.contract.threat import Threat
from robustbench_lite.engine.isolation import reseed
from robustbench_lite.engine.oracle import Oracle
from robustbench_lite.engine.referee import Referee, Verdicts, admit


@dataclass(frozen=True)
class BoundAttack:
    """An attack plugin, loaded, with its parameters checked."""

    plugin: Attack
    propose: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    fit: Callable[..., Tensor] | None = None
    stand_in: "BoundAttack | None" = None


def contest(
    attack: BoundAttack, oracle: Oracle, referee: Referee, threats: Sequence[Threat], fitted: Sequence[Tensor] = ()
) -> Iterator[tuple[Tensor, Verdicts | None]]:
    """Admitted images for each threat, by rising eps, with the attacked model's verdicts if they came for free."""
    batch = referee.batch
    if attack.stand_in is not None and not oracle.has_gradients:
        oracle.flag(f"stand-in: '{attack.plugin.name}' needs gradients, so '{attack.stand_in.plugin.name}' ran instead")
        attack = attack.stand_in
    reseed(int(batch.keys[0]), oracle.device)
    positive = [threat for threat in threats if threat.eps > 0]
    for _ in range(len(threats) - len(positive)):
        yield batch.images, referee.clean
    if attack.plugin.search:
        yield from _search(attack, oracle, referee, positive)
    elif positive:
        proposals = _proposals(attack, oracle, batch, positive, fitted)
        for threat in positive:
            yield admit(next(proposals, None), batch.images, threat, attack.plugin.name), None


def _search(
    attack: BoundAttack, oracle: Oracle, referee: Referee, threats: Sequence[Threat]
) -> Iterator[tuple[Tensor, Verdicts]]:
    batch = referee.batch
    images, verdicts, standing = batch.images, referee.clean, referee.correct
    for threat in threats:
        if standing.any():
            remaining = batch[standing]
            proposal = next(_proposals(attack, oracle, remaining, [threat], ()), None)
            images = images.index_put((standing,), admit(proposal, remaining.images, threat, attack.plugin.name))
            verdicts = referee.judge(images)
            standing = standing & (verdicts.prediction == batch.labels)
        yield images, verdicts


def _proposals(
    attack: BoundAttack, oracle: Oracle, batch: Batch, threats: Sequence[Threat], fitted: Sequence[Tensor]
) -> Iterator[object]:
    # The attack gets copies, so that it cannot move the centre of its own ball.
    if attack.plugin.sweep:
        sweep = attack.propose(oracle, batch.clone(), threats, **attack.arguments)
        if isinstance(sweep, torch.Tensor):
            raise RefereeError(f"The attack '{attack.plugin.name}' is declared a sweep, so it must yield its images.")
        yield from sweep
    elif attack.fit is not None:
        for threat, artifact in zip(threats, fitted, strict=True):
            yield attack.propose(oracle, batch.clone(), threat, artifact.to(oracle.device, copy=True))
    else:
        for threat in threats:
            yield attack.propose(oracle, batch.clone(), threat, **attack.arguments)
