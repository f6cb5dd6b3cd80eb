"""One attack on one batch, over a sweep of eps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.data import Examples
from robustbench_lite.contract.errors import InputError, RefereeError, RunError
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
    stand_in: BoundAttack | None = None


def fit(attack: BoundAttack, oracle: Oracle, training: Examples, threat: Threat, seed: int) -> Tensor:
    """What an attack learns from the training split, before it sees any test image."""
    assert attack.fit is not None
    reseed(seed, oracle.device)
    with oracle.restricted(attack.plugin, attack.arguments.get("queries"), 1):
        return attack.fit(oracle, training, threat, seed, **attack.arguments).detach().cpu()


def contest(
    attack: BoundAttack, oracle: Oracle, referee: Referee, threats: Sequence[Threat], fitted: Sequence[Tensor] = ()
) -> Iterator[tuple[Tensor, Verdicts | None]]:
    """Admitted images for each threat, by rising eps, with the attacked model's verdicts if they came for free."""
    batch = referee.batch
    if attack.stand_in is not None and not oracle.has_gradients:
        oracle.flag(f"stand-in: '{attack.plugin.name}' needs gradients, so '{attack.stand_in.plugin.name}' ran instead")
        attack = attack.stand_in
    elif attack.plugin.without_gradients and not oracle.has_gradients:
        raise RunError(f"'{attack.plugin.name}' needs gradients for this goal, and the model has none. Try 'genetic'.")
    if threats[0].target is not None and threats[0].target >= oracle.classes:
        raise InputError(
            f"The target is {threats[0].target}, but the model has {oracle.classes} classes, counted from 0."
        )
    reseed(int(batch.keys[0]), oracle.device)
    positive = [threat for threat in threats if threat.eps > 0]
    for _ in range(len(threats) - len(positive)):
        yield batch.images, referee.clean
    if attack.plugin.minimal and positive:
        yield from _nearest(attack, oracle, referee, positive)
    elif attack.plugin.search and not any(threat.target is not None for threat in positive):
        yield from _search(attack, oracle, referee, positive)
    elif positive:
        proposals = _proposals(attack, oracle, batch, positive, fitted)
        for threat in positive:
            yield admit(next(proposals, None), batch.images, threat, attack.plugin.name), None


def _nearest(
    attack: BoundAttack, oracle: Oracle, referee: Referee, threats: Sequence[Threat]
) -> Iterator[tuple[Tensor, None]]:
    batch, widest = referee.batch, threats[-1]
    found = admit(next(_proposals(attack, oracle, batch, [widest], ()), None), batch.images, widest, attack.plugin.name)
    sizes = widest.size(found - batch.images).view(-1, 1, 1, 1)
    for threat in threats[:-1]:
        yield found.where(sizes <= threat.eps, batch.images), None
    yield found, None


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
        for threat, artifact in zip(threats, fitted[-len(threats) :], strict=True):
            yield attack.propose(oracle, batch.clone(), threat, artifact.to(oracle.device, copy=True))
    else:
        for threat in threats:
            with oracle.restricted(attack.plugin, attack.arguments.get("queries"), len(batch)):
                proposal = attack.propose(oracle, batch.clone(), threat, **attack.arguments)
            yield proposal
