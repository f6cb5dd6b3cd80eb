"""From a runner's tallies to a stored run."""

import platform
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.results.run import Cell, EntryRecord, Manifest, Run
from robustbench_lite.results.statistics import wilson
from robustbench_lite.results.symptoms import Trial, symptoms
from robustbench_lite.run.plan import Placement, Profile
from robustbench_lite.run.runner import Runner
from robustbench_lite.run.tally import Tally
from robustbench_lite.store.digests import versions
from robustbench_lite.store.files import Arrays
from robustbench_lite.suite.grid import Row

# A declared accuracy is missed when it lies this far outside the 99.9% interval of the measured one.
_DECLARED_SLACK = 0.005

Measured = tuple[Cell, Placement, Tally, int]


def assemble(runner: Runner, command: str, device: str) -> Run:
    suite, labels = runner.suite, runner.labels
    by_row = defaultdict(list)
    for placement in runner.placements:
        by_row[placement.row].append(placement)
    entries, cleans = [], []
    measured: list[Measured] = []
    arrays: Arrays = {"labels": labels.astype(np.min_scalar_type(labels.max())), "names": np.array(runner.names)}
    for index, (number, placements) in enumerate(by_row.items()):
        row = suite.rows[number]
        profile = runner.profiles.get(row.subject)
        tallies = [runner.tallies[placement.job][row.subject] for placement in placements]
        clean = max((tally.clean for tally in tallies if not tally.error), key=len, default=np.empty(0, np.uint8))
        correct = clean == labels[: len(clean)]
        own = list(_cells(index, row, placements, tallies, _missed_accuracy(row, correct)))
        if profile is not None and len(clean):
            _add_symptoms(own, correct, labels, profile)
        if row.subject in runner.traces:
            arrays[f"trace/{index}"] = runner.traces[row.subject]
        arrays |= _pictures(own, len(measured), runner)
        entries.append(_entry(row, profile, len(clean)))
        cleans.append(clean)
        measured += own
    predictions = [tally.predictions[step] for cell, _, tally, step in measured if not cell.error]
    arrays |= {"clean": np.concatenate(cleans), "predictions": np.concatenate(predictions or [np.empty(0, np.uint8)])}
    settings = suite.settings
    manifest = Manifest(
        suite=settings.name,
        description=settings.description,
        suite_file=suite.document.text,
        command=command,
        seed=settings.seed,
        metrics=list(settings.metrics),
        dataset=suite.dataset.name.lower(),
        digests={job.examples: runner.digests[0, job.examples] for job in runner.tallies},
        versions=versions() | {"python": platform.python_version()},
        device=device,
        entries=entries,
        cells=[cell for cell, *_ in measured],
    )
    return Run(manifest, arrays)


def _entry(row: Row, profile: Profile | None, examples: int) -> EntryRecord:
    entry = EntryRecord(
        label=row.label, model=str(row.subject.model), defense=row.subject.defense_text, examples=examples
    )
    if profile is not None:
        entry.weights_sha256, entry.fingerprint, entry.classes = (
            profile.weights_digest,
            profile.identity,
            profile.classes,
        )
    return entry


def _missed_accuracy(row: Row, correct: NDArray[np.bool_]) -> str:
    if row.clean_accuracy is None or not len(correct):
        return ""
    low, high = wilson(int(correct.sum()), len(correct), 0.999)
    if low - _DECLARED_SLACK <= row.clean_accuracy <= high + _DECLARED_SLACK:
        return ""
    return (
        f"Its clean accuracy is {correct.mean():.4f} on {len(correct)} examples, but `clean_accuracy` declares "
        f"{row.clean_accuracy:g}. Check `mean` and `std`, the weights and the labels."
    )


def _cells(
    index: int, row: Row, placements: list[Placement], tallies: list[Tally], entry_error: str
) -> Iterator[Measured]:
    for placement, tally in zip(placements, tallies, strict=True):
        job, plugin, error = placement.job, placement.job.plugin, tally.error or entry_error
        for step, eps in enumerate(job.radii):
            cell = Cell(
                entry=index,
                attack=job.attack_text,
                knowledge=placement.knowledge,
                source=placement.source,
                norm=job.norm,
                eps=eps,
                target=job.target,
                examples=job.examples,
                direct=job.victim == row.subject,
                strong=plugin.strong,
                one_step=plugin.passes == 1,
                black_box=plugin.black_box,
                error=error,
            )
            if not error:
                cell = cell.model_copy(
                    update={"flags": sorted(tally.flags[step]), "metrics": tally.metrics(step), **tally.cost(step)}
                )
            yield cell, placement, tally, step


def _add_symptoms(own: list[Measured], correct: NDArray[np.bool_], labels: NDArray[np.int64], profile: Profile) -> None:
    by_norm = defaultdict(list)
    for cell, placement, tally, step in own:
        if not cell.error and cell.measures_robustness and cell.target is None:
            right = tally.predictions[step] == labels[: cell.examples]
            by_norm[cell.norm].append(
                (
                    cell,
                    Trial(
                        cell.title,
                        cell.eps,
                        right,
                        cell.one_step,
                        cell.direct and not cell.black_box,
                        placement.job.plugin.indirect,
                    ),
                )
            )
    for pairs in by_norm.values():
        for (cell, _), found in zip(
            pairs, symptoms(correct, profile.classes, [trial for _, trial in pairs]), strict=True
        ):
            cell.flags += [*profile.flags, *found]


def _pictures(own: list[Measured], first_cell: int, runner: Runner) -> Arrays:
    """An entry's fooling images and fitted perturbations, and the errors of its most telling attack."""
    arrays: Arrays = {}
    galleries = {}
    for number, (cell, placement, tally, step) in enumerate(own, first_cell):
        prefix, job = f"gallery/{step}/", placement.job
        gallery = {
            f"gallery/{number}/{k.removeprefix(prefix)}": v for k, v in tally.gallery.items() if k.startswith(prefix)
        }
        if cell.error or not cell.eps:
            continue
        if not cell.measures_robustness:
            arrays |= gallery
        elif gallery:
            galleries[cell.strong and cell.direct, cell.direct, cell.target is None, -number] = gallery
        if job.plugin.fit and cell.direct and (fitted := runner.fitted[job][step - len(job.radii)]).ndim == 3:
            arrays[f"fitted/{number}"] = fitted
    return arrays | (galleries[max(galleries)] if galleries else {})
