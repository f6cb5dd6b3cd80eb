"""`rbl.evaluate`: one model, data in memory, one threat model."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustbench_lite.contract.arrays import Arrays
from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.tensors import checked_images, checked_labels, is_channels_last, unit_floats
from robustbench_lite.contract.threat import Threat
from robustbench_lite.contract.wrappers import Preprocessed
from robustbench_lite.engine.adapter import adapt, lacks_normalisation
from robustbench_lite.engine.classifier import PROBE_IMAGES, Classifier, Cost
from robustbench_lite.engine.contest import BoundAttack, contest, fit
from robustbench_lite.engine.devices import pick_device
from robustbench_lite.engine.isolation import borrowed, isolated, set_eval
from robustbench_lite.engine.oracle import Oracle
from robustbench_lite.engine.referee import Referee
from robustbench_lite.loading.attacks import load_attack, wrap_attack
from robustbench_lite.loading.given_data import gather
from robustbench_lite.loading.models import defend, load_model
from robustbench_lite.loading.user_code import fresh_imports
from robustbench_lite.results.statistics import wilson
from robustbench_lite.results.symptoms import Trial, symptoms
from robustbench_lite.store.evidence import Evidence
from robustbench_lite.suite.numbers import read_eps
from robustbench_lite.suite.schema import Ref, read_knowledge, read_norm
from robustbench_lite.suite.specs import read_ref

AttackSpec = str | dict[str, Any] | Callable[..., Tensor]

# The pixels that are attacked together: enough to keep a search's batches full, or else what a CPU's cache holds.
_CHUNK_VALUES = 1 << 23
_CACHED_VALUES = 1 << 21


@dataclass(frozen=True)
class Result:
    clean_accuracy: float
    robust_accuracy: float
    clean: Tensor = field(repr=False)
    """Per example, whether it is classified correctly before any attack."""
    robust: Tensor = field(repr=False)
    """Per example, whether it is correct when clean and under every attack."""
    adversarial: Tensor = field(repr=False)
    """Shaped like the images: the verified example wherever one was found, else the original."""
    flags: list[str]
    cost: Cost
    _evidence: Evidence = field(repr=False)

    @property
    def interval(self) -> tuple[float, float]:
        """The Wilson 95% interval of `robust_accuracy`."""
        return wilson(int(self.robust.sum()), len(self.robust))

    def save(self, path: str | Path) -> None:
        """Write the examples losslessly, as an .npz file that `rbl verify` can recheck."""
        self._evidence.save(Path(path))


def evaluate(
    model: Any,
    data: Any,
    *,
    eps: float | str,
    norm: str = "linf",
    attack: AttackSpec | Sequence[AttackSpec] = "cascade",
    seed: int = 0,
    defense: str | dict[str, Any] | Sequence[str | dict[str, Any]] = (),
    knowledge: str = "adaptive",
    target: int | None = None,
    mean: float | Sequence[float] = (),
    std: float | Sequence[float] = (),
    output: int | str | None = None,
    training: Any = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    **parameters: Any,
) -> Result:
    """Attack `model` on `data`, and leave both, and torch's global state, as they were.

    `parameters` go to the attack. Several attacks are combined per example. docs/python.md has the details.
    """
    threat = Threat(read_norm(norm), read_eps(eps, read_norm(norm)), target)
    attacks = [_attack(spec, parameters, threat) for spec in _listed(attack)]
    if not attacks or (batch_size is not None and batch_size < 1):
        raise InputError("Give at least one attack, and a batch size of at least 1.")
    home = next((p.device for p in model.parameters()), None) if isinstance(model, nn.Module) else None
    place = (
        home
        if device is None and home is not None
        else pick_device(device if device or isinstance(model, str) else "cpu")
    )
    with isolated(place):
        given, labels = gather(data)
        pixels = checked_images(given[:, None] if given.ndim == 2 else given)
        labels = checked_labels(labels, len(pixels))
        model = load_model(model) if isinstance(model, str) else model
        bare = adapt(model, int(labels.max()) + 1, mean, std, output)
        bare = Preprocessed(bare, nn.Flatten()) if given.ndim == 2 else bare
        with borrowed(bare, place):
            with fresh_imports(Path.cwd()) if defense else nullcontext():
                defended = defend(bare, [read_ref(spec) for spec in _listed(defense)], Path.cwd()).to(place)
            set_eval(defended)
            sample = unit_floats(pixels[:PROBE_IMAGES]).to(place)
            judge = Classifier(defended, sample, batch_size)
            oblivious = read_knowledge(knowledge) == "oblivious" and defended is not bare
            victim = Classifier(bare, sample, batch_size) if oblivious else judge
            result = _run(attacks, victim, judge, given, pixels, labels, threat, seed, training)
    result.flags.extend(lacks_normalisation(model, mean, std))
    return result


def _listed(specs: Any) -> list[Any]:
    return list(specs) if isinstance(specs, list | tuple) else [] if specs is None else [specs]


def _attack(spec: AttackSpec, parameters: dict[str, Any], threat: Threat) -> BoundAttack:
    if callable(spec):
        return wrap_attack(spec, parameters)
    ref = read_ref(spec)
    attack = load_attack(
        Ref.model_construct(name=ref.name, params=ref.params | parameters), Path.cwd(), threat.norm, threat.target
    )
    if attack.plugin.fooling:
        raise InputError(f"'{ref.name}' makes fooling images, which say nothing of robustness. Run it in a suite.")
    return attack


def _run(
    attacks: list[BoundAttack],
    victim: Classifier,
    judge: Classifier,
    given: Tensor,
    pixels: Tensor,
    labels: Tensor,
    threat: Threat,
    seed: int,
    training: Any,
) -> Result:
    oracle = Oracle(victim, seed)
    fitted = [[fit(a, oracle, _training_examples(a, training), threat, seed)] if a.fit else [] for a in attacks]
    originals = unit_floats(pixels).cpu()
    found, clean = originals.clone(), torch.empty(len(labels), dtype=torch.bool)
    right = torch.empty(len(attacks), len(labels), dtype=torch.bool)
    roomy = judge.device.type != "cpu" or any(attack.plugin.search for attack in attacks)
    size = max(judge.batch_size, (_CHUNK_VALUES if roomy else _CACHED_VALUES) // pixels[0].numel())
    for rows in (slice(start, start + size) for start in range(0, len(labels), size)):
        batch = Batch.of(originals[rows].to(judge.device), labels[rows].to(judge.device), seed)
        referee = Referee(judge, batch)
        attacked = referee if victim is judge else Referee(victim, batch)
        clean[rows] = standing = referee.correct.cpu()
        for index, attack in enumerate(attacks):
            ((images, verdicts),) = contest(attack, oracle, attacked, [threat], fitted[index])
            prediction = (verdicts if verdicts and victim is judge else referee.judge(images)).prediction
            right[index, rows] = (prediction == batch.labels).cpu()
            broken = standing & ~right[index, rows]
            found[rows][broken] = images.cpu()[broken]
            standing = standing & ~broken
    robust = clean & right.all(0)
    trials = [
        Trial(a.plugin.name, threat.eps, row.numpy(), a.plugin.passes == 1, not a.plugin.black_box, a.plugin.indirect)
        for a, row in zip(attacks, right, strict=True)
    ]
    noticed = [flag for own in symptoms(clean.numpy(), judge.classes, trials) for flag in own]
    costs = [classifier.cost for classifier in {judge, victim}]
    claim = {"norm": threat.norm, "eps": threat.eps, "seed": seed, "attack": ", ".join(t.attack for t in trials)}
    return Result(
        clean.sum().item() / len(clean),
        robust.sum().item() / len(robust),
        clean.to(given.device),
        robust.to(given.device),
        _shaped_like(given, found, clean & ~robust),
        list(dict.fromkeys([*oracle.take_flags(), *noticed])),
        Cost(sum(cost.forwards for cost in costs), sum(cost.backwards for cost in costs)),
        Evidence(originals.numpy(), found.numpy(), labels.cpu().numpy(), robust.numpy(), claim),
    )


def _training_examples(attack: BoundAttack, training: Any) -> Arrays:
    if training is None:
        raise InputError(f"'{attack.plugin.name}' is fitted first. Pass other images than the test set as `training`.")
    images, labels = gather(training)
    return Arrays(images.cpu(), labels.cpu())


def _shaped_like(given: Tensor, found: Tensor, broken: Tensor) -> Tensor:
    images = (found.permute(0, 2, 3, 1) if is_channels_last(given) else found).reshape(given.shape).to(given.device)
    # Narrower types than float32 would round an example out of the ball, or back to the right class.
    if given.dtype != torch.float64:
        return images
    return images.double().where(broken.to(given.device).view(-1, *[1] * (given.ndim - 1)), given)
