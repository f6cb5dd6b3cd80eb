"""Writing each unit's adversarial examples, as it finishes."""

from pathlib import Path

from robustbench_lite.run.plan import Unit
from robustbench_lite.run.runner import Runner
from robustbench_lite.run.setting import Outcome
from robustbench_lite.store.evidence import Evidence
from robustbench_lite.store.files import file_name, key_of


def export_unit(folder: Path, runner: Runner, unit: Unit, outcome: Outcome) -> None:
    suite, job, labels = runner.suite, unit.job, runner.labels[unit.start : unit.stop]
    assert outcome.originals is not None
    shards = dict(zip(unit.judges, outcome.shards, strict=True))
    for placement in runner.placements:
        row = suite.rows[placement.row]
        if placement.job != job or row.subject not in shards or job.plugin.fooling:
            continue
        shard = shards[row.subject]
        for eps, images, predictions in zip(job.radii, outcome.attacked, shard["prediction"], strict=True):
            robust = (predictions == labels) & (shard["clean_prediction"] == labels)
            attack = " ".join(map(str, filter(None, [job.attack_text, placement.knowledge, placement.source])))
            attack += "" if job.target is None else f" target {job.target}"
            claim = {"entry": row.label, "attack": attack, "norm": job.norm, "eps": eps, "seed": suite.settings.seed}
            claim |= {"suite": suite.settings.name, "examples": job.examples, "start": unit.start}
            cell = f"{file_name(f'{attack} {job.norm} {eps:g}')}-{key_of(eps, job.examples)[:4]}"
            path = folder / file_name(row.label) / cell / f"{unit.start:07d}.npz"
            Evidence(outcome.originals, images, labels, robust, claim).save(path)
