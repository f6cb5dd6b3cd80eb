"""How a package declares its plugins. Declarations name their code as text, so listing them imports none of it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import ClassVar

import pluggy

from robustbench_lite.contract.errors import InputError

GROUP = "robustbench_lite"
API_VERSION = 1
NORMS = ("linf", "l2", "l1", "l0")

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


@dataclass(frozen=True)
class Plugin:
    kind: ClassVar[str]

    name: str
    target: str
    """'package.module:function'. Its keyword-only arguments are the plugin's parameters."""
    summary: str = ""
    _: KW_ONLY
    api: int = 1
    """The version of the plugin API that it was written for."""
    needs: tuple[str, ...] = ()
    """Other distributions whose versions decide its results."""
    self_contained: bool = False
    """Nothing outside its own package decides what it does, so a repeated run need not load it."""


@dataclass(frozen=True, kw_only=True)
class Model(Plugin):
    """`target(*, parameters) -> nn.Module`. With `family`, users write NAME:MEMBER and it gets MEMBER first."""

    kind = "model"

    family: bool = False
    weights: Path | None = None
    recipe: str | None = None
    """`recipe(model, training)` trains it in place."""
    dataset: str | None = None
    """The data set that the recipe trains on."""


@dataclass(frozen=True, kw_only=True)
class Defense(Plugin):
    """`target(model, *, parameters) -> nn.Module`."""

    kind = "defense"


@dataclass(frozen=True, kw_only=True)
class Attack(Plugin):
    """`target(model, batch, threat, *, parameters) -> images`."""

    kind = "attack"

    norms: tuple[str, ...] = ("linf", "l2")
    sweep: bool = False
    """It takes a list of threats, by rising eps, and yields images for each, so that it can share work."""
    search: bool = False
    """It only looks for one error per example, so it is not given those already wrong or broken at a smaller eps."""
    minimal: bool = False
    """It looks for the nearest error, so one run at the largest eps answers for every smaller one."""
    indirect: bool = False
    """It pursues something other than the likeliest error, so losing to a weaker attack is no sign of masking."""
    black_box: bool = False
    """It gets no gradients. If it has a `queries` parameter, it is held to that many per example."""
    fooling: bool = False
    """It makes images from nothing that the model should take for each label. They are reported apart."""
    fit: str | None = None
    """`fit(model, training_examples, threat, seed, *, parameters) -> Tensor`, which `target` gets after `threat`."""
    targeted: bool = False
    """It honours `threat.target`."""
    strong: bool = False
    """It is adaptive and thorough enough to rank by."""
    without_gradients: str | None = None
    """The attack that stands in for it on a model that has no gradients."""
    passes: int = 100
    """Roughly how many passes it spends per example; sizes the units of work. 1 marks a one-step attack."""

    def check_goal(self, norm: str, target: int | None) -> None:
        if norm not in self.norms:
            raise InputError(f"'{self.name}' has no {norm} version. Set `norm` to {' or '.join(self.norms)}.")
        if target is not None and not self.targeted:
            raise InputError(f"'{self.name}' cannot aim for a `target`.")


@dataclass(frozen=True, kw_only=True)
class Dataset(Plugin):
    """`target(split, *, parameters) -> Examples`, where split is 'test' or 'train'."""

    kind = "dataset"


@dataclass(frozen=True, kw_only=True)
class SuiteFile(Plugin):
    """A suite that users can run by name. `target` is the path of its YAML file."""

    kind = "suite"


KINDS: tuple[type[Plugin], ...] = (Model, Defense, Attack, Dataset, SuiteFile)


class Hooks:
    @_hookspec
    def register_plugins(self) -> Iterable[Plugin]:
        """Return the models, defenses, attacks, data sets and suites that this package adds."""
        raise NotImplementedError
