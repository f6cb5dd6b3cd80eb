"""One unit of work: attack some images, and have each judge classify what comes out."""

import json
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from robustbench_lite.contract import flags
from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.threat import Threat
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.contest import BoundAttack, contest
from robustbench_lite.engine.oracle import Oracle
from robustbench_lite.engine.referee import Referee
from robustbench_lite.loading.subjects import Built
from robustbench_lite.run.plan import Unit
from robustbench_lite.run.setting import Outcome, Setting
from robustbench_lite.store.files import Arrays

Measures = dict[str, Tensor]

_THUMBNAIL = 128
_FOOLING_SHOWN = 10


@dataclass
class Contender:
    """An entry on its device."""

    built: Built
    setting: Setting

    def __post_init__(self) -> None:
        device = torch.device(self.setting.device)
        self.classifier = Classifier(
            self.built.module.to(device), self.built.sample.to(device), self.setting.batch_size
        )

    @cached_property
    def oracle(self) -> Oracle:
        return Oracle(self.classifier, self.setting.seed)


def run_trial(
    setting: Setting,
    unit: Unit,
    attack: BoundAttack,
    victim: Contender,
    judges: Sequence[Contender],
    batch: Batch,
    fitted: Sequence[Tensor],
) -> Outcome:
    job, oracle, cost = unit.job, victim.oracle, victim.classifier.cost
    threats = [Threat(job.norm, eps, job.target) for eps in job.radii]
    own = Referee(victim.classifier, batch)
    referees = [own if judge is victim else Referee(judge.classifier, batch) for judge in judges]
    sweeps: list[list[Arrays]] = [[] for _ in judges]
    clean = [referee.measure(batch.images, referee.clean) for referee in referees]
    shards: list[Arrays] = [_arrays(measures, "clean_") for measures in clean]
    notes, exported = [], []
    rounds = contest(attack, oracle, own, threats, fitted)
    for step, threat in enumerate(threats):
        before = np.array([*astuple(cost), oracle.queries, time.perf_counter()])
        images, verdicts = next(rounds)
        spent = np.array([*astuple(cost), oracle.queries, time.perf_counter()]) - before
        notes.append(oracle.take_flags())
        verdicts = verdicts or own.judge(images)
        shared = {
            "distance": threat.size(images - batch.images),
            "victim_fooled": own.correct & (verdicts.prediction != batch.labels),
        }
        for referee, untouched, sweep, shard in zip(referees, clean, sweeps, shards, strict=True):
            judged = verdicts if referee is own else referee.judge(images) if threat.eps else referee.clean
            measures = referee.measure(images, judged)
            sweep.append(_arrays(measures | shared) | {"spent": spent})
            if unit.start == 0 and setting.gallery:
                pictures = _gallery(referee, images, untouched, measures, setting.gallery, attack.plugin.fooling)
                shard |= {f"gallery/{step}/{name}": values for name, values in pictures.items()}
        exported += [images.cpu().numpy()] if setting.export else []
    for judge, sweep, shard in zip(judges, sweeps, shards, strict=True):
        shard |= {name: np.stack([step[name] for step in sweep]) for name in sweep[0]}
        random = [flags.RANDOM] if judge.classifier.is_random and judge is victim else []
        shard["flags"] = np.array(json.dumps([list(dict.fromkeys(random + noted)) for noted in notes]))
    return Outcome(shards, batch.images.cpu().numpy() if setting.export else None, exported)


def _arrays(measures: Measures, prefix: str = "") -> Arrays:
    return {prefix + name: values.cpu().numpy() for name, values in measures.items()}


def _gallery(
    referee: Referee, images: Tensor, clean: Measures, attacked: Measures, count: int, fooling: bool
) -> dict[str, Any]:
    batch = referee.batch
    broken = referee.correct & (attacked["prediction"] != batch.labels)
    rows = (broken | fooling).nonzero()[: _FOOLING_SHOWN if fooling else count, 0]
    if not len(rows):
        return {}
    change = images[rows] - batch.images[rows]
    change = 0.5 + change / change.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12) / 2
    pictures = torch.stack([_thumbnails(part) for part in (batch.images[rows], change, images[rows])], 1)
    confidences = torch.stack([clean["confidence"][rows], attacked["confidence"][rows]], 1)
    return {"rows": rows.cpu().numpy(), "pictures": pictures.cpu().numpy(), "confidences": confidences.cpu().numpy()}


def _thumbnails(images: Tensor) -> Tensor:
    if (shrink := _THUMBNAIL / max(images.shape[2:])) < 1:
        images = interpolate(images, [max(1, round(side * shrink)) for side in images.shape[2:]], mode="nearest")
    images = images if images.shape[1] == 3 else images[:, :1]
    return images.mul(255).round().byte().permute(0, 2, 3, 1)
