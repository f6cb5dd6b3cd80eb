"""Rechecking exported adversarial examples against a model."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from robustbench_lite.contract.arrays import Arrays
from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.data import Examples
from robustbench_lite.contract.errors import InputError, RefereeError
from robustbench_lite.contract.threat import Threat
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.devices import pick_device
from robustbench_lite.engine.isolation import isolated
from robustbench_lite.engine.referee import Referee, admit
from robustbench_lite.loading.datasets import open_dataset
from robustbench_lite.loading.subjects import Built, build_subject
from robustbench_lite.store.evidence import Evidence
from robustbench_lite.suite.grid import Subject
from robustbench_lite.suite.reading import Suite


@dataclass
class Finding:
    """The audit of one claimed figure."""

    examples: int = 0
    claimed: int = 0
    verified: int = 0
    problems: list[str] = field(default_factory=list)


def audit(path: Path, suite: Suite | None, subject: Subject | None, device_name: str | None) -> dict[str, Finding]:
    """The model is `subject`, or else the suite's entry. With a suite, the originals are checked against its data."""
    files = sorted(path.rglob("*.npz")) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"There are no exported examples in {path}. Make some with: rbl evaluate SUITE --export {path}"
        )
    device, examples = pick_device(device_name), suite and open_dataset(suite.dataset, suite.folder, "test")
    findings: dict[str, Finding] = defaultdict(Finding)
    loaded: dict[Subject, tuple[Built, Classifier]] = {}
    with isolated(device):
        for file in files:
            evidence = Evidence.load(file)
            claim, own = evidence.claim, subject or _entry_of(suite, evidence.claim)
            if own not in loaded:
                built = build_subject(own, examples or Arrays(evidence.originals, evidence.labels))
                loaded = {own: (built, Classifier(built.module.to(device), built.sample.to(device)))}
            title = f"{claim.get('entry', file.name)}: {claim['attack']}, {claim['norm']} {claim['eps']:g}"
            finding = findings[title + (f", {claim['examples']} examples" if "examples" in claim else "")]
            _recheck(evidence, loaded[own][1], finding, file)
            if examples and not _originals_match(evidence, examples, loaded[own][0]):
                finding.problems.append(f"{file}: its originals or labels are not those of the suite's data.")
    return findings


def _entry_of(suite: Suite | None, claim: dict[str, Any]) -> Subject:
    if suite is None or "entry" not in claim:
        raise InputError("Name the model to check against: --model SPEC, or the --suite that made the export.")
    return suite.select([claim["entry"]])[0].subject


def _originals_match(evidence: Evidence, examples: Examples, built: Built) -> bool:
    start = evidence.claim.get("start", 0)
    stop = start + len(evidence.labels)
    same_labels = np.array_equal(examples.labels[start:stop], evidence.labels)
    return same_labels and np.array_equal(examples.images(start, stop, built.view).numpy(), evidence.originals)


def _recheck(evidence: Evidence, classifier: Classifier, finding: Finding, file: Path) -> None:
    claim = evidence.claim
    originals, attacked, labels = (
        torch.from_numpy(array).to(classifier.device)
        for array in (evidence.originals, evidence.adversarial, evidence.labels)
    )
    finding.examples += len(labels)
    finding.claimed += int(evidence.robust.sum())
    referee = Referee(classifier, Batch.of(originals, labels, claim["seed"]))
    try:
        admit(attacked, originals, Threat(claim["norm"], claim["eps"]), claim["attack"])
    except RefereeError as error:
        finding.problems.append(f"{file}: {error}")
        attacked = originals
    robust = (referee.correct & (referee.judge(attacked).prediction == labels)).cpu().numpy()
    finding.verified += int(robust.sum())
    if len(differing := np.flatnonzero(robust != evidence.robust) + claim.get("start", 0)):
        finding.problems.append(f"{file}: {len(differing)} verdicts differ, first at example {differing[0]}.")
