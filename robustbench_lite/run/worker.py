"""The tasks that a worker runs. Each takes the run's `Setting` first, and keeps what it loads for the next."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cloudpickle
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.data import Examples, View
from robustbench_lite.contract.errors import InputError, RunError
from robustbench_lite.contract.threat import Threat
from robustbench_lite.engine import contest
from robustbench_lite.engine.devices import describe, list_devices
from robustbench_lite.engine.isolation import isolated
from robustbench_lite.loading.attacks import load_attack
from robustbench_lite.loading.datasets import open_dataset
from robustbench_lite.loading.subjects import Built, build_subject
from robustbench_lite.loading.user_code import fresh_imports
from robustbench_lite.run.checks import check_parameters
from robustbench_lite.run.plan import Job, Profile, Unit
from robustbench_lite.run.setting import Outcome, Setting
from robustbench_lite.run.trial import Contender, run_trial
from robustbench_lite.suite.grid import Subject
from robustbench_lite.suite.reading import Suite

Array = NDArray[Any]

_SPARE_MODELS = 3
_TRACE_STEPS = 21


class _Bench:
    """What this process has loaded for the current run."""

    def __init__(self) -> None:
        self.run_id = ""
        self.splits: dict[str, Examples] = {}
        self.contenders: dict[Subject, Contender] = {}
        self.decoding: dict[tuple[int, int, str, int | None], Future[Tensor]] = {}
        self.decoder = ThreadPoolExecutor(1)

    def examples(self, setting: Setting, split: str = "test") -> Examples:
        if split not in self.splits:
            self.splits[split] = open_dataset(setting.dataset, setting.folder, split)
        return self.splits[split]

    def load(
        self, setting: Setting, subjects: Sequence[Subject], build: Callable[[Subject], Built] | None = None
    ) -> list[Contender]:
        for idle in [subject for subject in self.contenders if subject not in subjects][:-_SPARE_MODELS]:
            del self.contenders[idle]
        for subject in subjects:
            kept = self.contenders.pop(subject, None)
            if kept is None or kept.setting.device != setting.device:
                kept = Contender(build(subject) if build else build_subject(subject, self.examples(setting)), setting)
            self.contenders[subject] = kept
        return [self.contenders[subject] for subject in subjects]

    def images(self, setting: Setting, view: View, unit: Unit, upcoming: Unit | None) -> Tensor:
        """The unit's images. Those of the next one are decoded meanwhile."""
        decoding = {}
        for part in (unit, upcoming) if upcoming else (unit,):
            key = (part.start, part.stop, view.description, view.channels)
            decoding[key] = self.decoding.get(key) or self.decoder.submit(self.examples(setting).images, *key[:2], view)
        self.decoding = decoding
        return next(iter(decoding.values())).result()


_bench = _Bench()


def perform(task: str, setting: Setting, *arguments: Any) -> Any:
    """Run the function of this module that `task` names."""
    if _bench.run_id != setting.run_id:
        forget()
        _bench.run_id = setting.run_id
    if setting.threads:
        torch.set_num_threads(setting.threads)
    device = torch.device(setting.device)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    with isolated(device):
        return globals()[task](setting, *arguments)


def forget() -> None:
    for loaded in (_bench.splits, _bench.contenders, _bench.decoding):
        loaded.clear()


def devices(setting: Setting, wanted: str | None) -> list[tuple[str, str]]:
    return [(str(device), describe(device)) for device in list_devices(wanted)]


def inspect_suite(setting: Setting, suite: Suite) -> tuple[Array, int | None]:
    check_parameters(suite)
    with suite.at(("dataset",)):
        examples = _bench.examples(setting)
    return examples.labels, examples.classes


def inspect_data(setting: Setting, spans: Sequence[tuple[int, int]]) -> tuple[list[str], list[str]]:
    """The digest of each span of examples, and the names of all that they cover."""
    examples = _bench.examples(setting)
    return [examples.digest(*span) for span in spans], [examples.name(i) for i in range(max(stop for _, stop in spans))]


def inspect_subject(setting: Setting, subject: Subject) -> Profile:
    (contender,) = _bench.load(setting, [subject])
    built, classifier = contender.built, contender.classifier
    view = f"{tuple(built.sample.shape[1:])} {built.view.description}"
    sizes = classifier.classes, classifier.multiplications, built.sample[0].numel()
    return Profile(built.fingerprint, built.identity, built.weights_digest, *sizes, view, built.flags)


def trace_logits(setting: Setting, subject: Subject) -> Array:
    """Rows of (eps, logits...) along the first example's FGSM direction, from -0.5 to 0.5."""
    (contender,) = _bench.load(setting, [subject])
    image, label = contender.classifier.sample[:1], torch.tensor(_bench.examples(setting).labels[:1]).to(setting.device)
    if not contender.oracle.has_gradients:
        return np.empty((0, 0), np.float32)

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]

    direction = contender.oracle.gradient(image, loss, label, exact=True)[1].sign()
    steps = torch.linspace(-0.5, 0.5, _TRACE_STEPS, device=image.device)[:, None]
    logits = contender.classifier.logits((image + steps[..., None, None] * direction).clamp(0, 1))
    return torch.cat([steps, logits], 1).cpu().numpy()


def training_digest(setting: Setting) -> str:
    examples = _bench.examples(setting, "train")
    return examples.digest(0, len(examples.labels))


def fit(setting: Setting, job: Job, eps: float) -> Array:
    (victim,) = _bench.load(setting, [job.victim])
    attack, threat = load_attack(job.attack, setting.folder, job.norm, job.target), Threat(job.norm, eps, job.target)
    return contest.fit(attack, victim.oracle, _bench.examples(setting, "train"), threat, setting.seed).numpy()


def work(
    setting: Setting, unit: Unit, identities: Sequence[str], fitted: Sequence[Array], upcoming: Unit | None = None
) -> Outcome:
    contenders = _bench.load(setting, [unit.job.victim, *unit.judges])
    if [contender.built.identity for contender in contenders] != list(identities):
        raise RunError(
            "The model differs from one build to the next: its files changed during the run, or it is unseeded."
        )
    images = _bench.images(setting, contenders[0].built.view, unit, upcoming)
    return _attack(setting, unit, contenders, images, _bench.examples(setting).labels[unit.start : unit.stop], fitted)


def pack_subject(setting: Setting, subject: Subject) -> bytes:
    built = build_subject(subject, _bench.examples(setting))
    try:
        # With the user's modules out of sight, their code is packed too, not just its name.
        with fresh_imports(subject.folder):
            return cloudpickle.dumps(built)
    except TypeError as error:
        raise InputError(f"'{subject.model}' cannot be sent to a cluster: {error}") from error


def pack_examples(setting: Setting, unit: Unit) -> tuple[Array, Array]:
    (victim,) = _bench.load(setting, [unit.job.victim])
    images = _bench.images(setting, victim.built.view, unit, None)
    return images.numpy(), _bench.examples(setting).labels[unit.start : unit.stop]


def work_packed(
    setting: Setting,
    unit: Unit,
    fetch: Mapping[Subject, Callable[[], bytes]],
    examples: tuple[Array, Array],
    fitted: Sequence[Array],
) -> Outcome:
    """`work`, on a machine that has none of the run's files."""
    contenders = _bench.load(
        setting, [unit.job.victim, *unit.judges], lambda subject: cloudpickle.loads(fetch[subject]())
    )
    return _attack(setting, unit, contenders, torch.tensor(examples[0]), examples[1], fitted)


def _attack(
    setting: Setting, unit: Unit, contenders: list[Contender], images: Tensor, labels: Array, fitted: Sequence[Array]
) -> Outcome:
    job, device = unit.job, torch.device(setting.device)
    images = images.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else images.to(device)
    batch = Batch.of(images, torch.tensor(labels, device=device), setting.seed)
    attack = load_attack(job.attack, setting.folder, job.norm, job.target)
    return run_trial(setting, unit, attack, contenders[0], contenders[1:], batch, list(map(torch.tensor, fitted)))
