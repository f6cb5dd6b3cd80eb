"""From an attack's name and parameters to code that can run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from robustbench_lite.contract.plugins import Attack
from robustbench_lite.engine.contest import BoundAttack
from robustbench_lite.registry import installed, load_target
from robustbench_lite.suite.parameters import bind, signature_of
from robustbench_lite.suite.schema import Ref, Test


def load_attack(ref: Ref, folder: Path, norm: str, target: int | None) -> BoundAttack:
    plugin = installed().find(Attack, ref.name)
    plugin.check_goal(norm, target)
    propose, fit = load_target(plugin), load_target(plugin, plugin.fit) if plugin.fit else None
    configured, given_first = (fit, 4) if fit else (propose, 3)
    arguments = bind(configured, ref, folder, given_first, Test.model_fields)
    # The budget is enforced whether it was given or left at its default.
    if (queries := signature_of(configured).parameters.get("queries")) is not None:
        arguments.setdefault("queries", queries.default)
    stand_in = installed().find(Attack, plugin.without_gradients) if plugin.without_gradients else None
    if stand_in is None or norm not in stand_in.norms or (target is not None and not stand_in.targeted):
        return BoundAttack(plugin, propose, arguments, fit)
    return BoundAttack(plugin, propose, arguments, fit, BoundAttack(stand_in, load_target(stand_in)))


def wrap_attack(function: Callable[..., Any], arguments: dict[str, Any]) -> BoundAttack:
    """A plain `function(model, batch, threat)` as an attack."""
    return BoundAttack(Attack(getattr(function, "__name__", type(function).__name__), ""), function, arguments)
