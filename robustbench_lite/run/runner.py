"""Carrying out a plan: what the cache has is read, and the rest goes to the workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.contract.errors import InputError, ModelFailure
from robustbench_lite.run import plan
from robustbench_lite.run.cluster import Cluster
from robustbench_lite.run.plan import Job, Profile, Unit
from robustbench_lite.run.pool import Pool, Worker, spread
from robustbench_lite.run.progress import Progress
from robustbench_lite.run.setting import Outcome
from robustbench_lite.run.tally import Tally
from robustbench_lite.store.cache import Cache, writable_folder
from robustbench_lite.store.digests import core_digest, file_digest, plugin_digest
from robustbench_lite.store.files import key_of
from robustbench_lite.suite.grid import Subject
from robustbench_lite.suite.reading import Suite


class Runner:
    def __init__(
        self, suite: Suite, limit: int | None, pool: Pool, cluster: Cluster | None, cache: Cache, progress: Progress
    ) -> None:
        self.suite, self._pool, self._cluster, self._cache, self._progress = suite, pool, cluster, cache, progress
        labels, self._classes = pool.call("inspect_suite", suite)
        self._highest_label = int(labels.max())
        self.placements = plan.placements(suite, min(limit or suite.settings.limit or len(labels), len(labels)))
        self.labels: NDArray[np.int64] = labels[: max(placement.job.examples for placement in self.placements)]
        self.profiles: dict[Subject, Profile] = {}
        self.tallies: dict[Job, dict[Subject, Tally]] = defaultdict(dict)
        self.fitted: dict[Job, list[NDArray[Any]]] = defaultdict(list)
        self.traces: dict[Subject, NDArray[Any]] = {}
        self.digests: dict[tuple[int, int], str] = {}
        self.names: list[str] = []
        self._keys: dict[Job, str] = {}

    def run(self, export: Callable[[Runner, Unit, Outcome], None] | None) -> None:
        self._inspect_subjects()
        kind = (self._cluster or self._pool).kind
        ranges = {job: plan.ranges(job, self.profiles, kind != "cpu") for job in self._open_jobs()}
        spans = sorted({span for own in ranges.values() for span in own} | {(0, job.examples) for job in self.tallies})
        digests, self.names = self._pool.call("inspect_data", spans)
        self.digests = dict(zip(spans, digests, strict=True))
        self._key_jobs(kind)
        self._fit()
        units = [
            unit
            for job in self._open_jobs()
            for span in ranges[job]
            for unit in self._missing(job, span, export is None)
        ]
        if units:
            writable_folder("records")
        self._progress.begin("Attacking", sum(map(self._weight, units)))
        while units:
            units = self._work(units, export)
        if "logit_trace" in self.suite.settings.metrics:
            traces = self._pool.map(
                lambda worker, subject, _: worker.call("trace_logits", subject), list(self.profiles)
            )
            self.traces = {subject: trace for subject, trace in traces if isinstance(trace, np.ndarray) and trace.size}

    def _open_jobs(self) -> list[Job]:
        return [job for job, tallies in self.tallies.items() if not all(tally.error for tally in tallies.values())]

    def _inspect_subjects(self) -> None:
        rows = {placement.job.victim: self.suite.rows[placement.row] for placement in self.placements}
        rows |= {row.subject: row for row in (self.suite.rows[placement.row] for placement in self.placements)}
        errors: dict[Subject, str] = {}
        self._progress.begin("Loading models", len(rows))
        for subject, result in self._pool.map(
            lambda worker, subject, _: worker.call("inspect_subject", subject), list(rows)
        ):
            self._progress.advance(1)
            with self.suite.at(rows[subject].location):
                if isinstance(result, InputError) and not isinstance(result, ModelFailure):
                    raise InputError(f"In '{rows[subject].label}': {result}") from result
                if isinstance(result, Exception):
                    errors[subject] = str(result)
                else:
                    self._check_classes(rows[subject].label, result)
                    self.profiles[subject] = result
        for placement in self.placements:
            job, row = placement.job, self.suite.rows[placement.row]
            error = errors.get(row.subject) or errors.get(job.victim, "")
            if not error and self.profiles[job.victim].view != self.profiles[row.subject].view:
                raise InputError(
                    f"'{placement.source}' and '{row.label}' crop images differently, so none can transfer."
                )
            self.tallies[job][row.subject] = tally = Tally(
                job, self.labels, 1 if error else self.profiles[row.subject].classes
            )
            tally.error = error

    def _check_classes(self, label: str, profile: Profile) -> None:
        if self._highest_label >= profile.classes or self._classes not in (None, profile.classes):
            raise InputError(
                f"'{label}' has {profile.classes} outputs, but the data has {self._classes or self._highest_label + 1} "
                "classes, so its labels would not be the model's indices. Name image folders by index, "
                "or list all the model's classes in order as `classes`."
            )

    def _key_jobs(self, kind: str) -> None:
        jobs, settings = self._open_jobs(), self.suite.settings
        plugins = {job.plugin for job in jobs}
        code = {plugin: key_of(core_digest(), plugin_digest(plugin)) for plugin in plugins}
        training = self._pool.call("training_digest") if any(plugin.fit for plugin in plugins) else ""
        for job in jobs:
            files = [self.suite.folder / value for value in job.attack.params.values() if isinstance(value, str)]
            inputs = [training if job.plugin.fit else "", *(file_digest(file) for file in files if file.is_file())]
            goal = (job.attack_text, job.norm, job.target, settings.seed)
            self._keys[job] = key_of(code[job.plugin], kind, self.profiles[job.victim].fingerprint, goal, inputs)

    def _fit(self) -> None:
        wanted = [(job, eps) for job in self._open_jobs() if job.plugin.fit for eps in job.radii if eps]
        found = {
            pair: shard["fitted"] for pair in wanted if (shard := self._cache.get(key_of(self._keys[pair[0]], pair[1])))
        }
        missing = [pair for pair in wanted if pair not in found]
        self._progress.begin("Fitting attacks", len(missing))
        for (job, eps), result in self._pool.map(lambda worker, pair, _: worker.call("fit", *pair), missing):
            self._progress.advance(1)
            if isinstance(result, Exception):
                self._fail(job, list(self.tallies[job]), result)
            else:
                self._cache.put(key_of(self._keys[job], eps), {"fitted": result})
                found[job, eps] = result
        for job, eps in filter(found.__contains__, wanted):
            self.fitted[job].append(found[job, eps])

    def _shard_key(self, job: Job, judge: Subject, span: tuple[int, int]) -> str:
        gallery = self.suite.settings.gallery if span[0] == 0 else None
        return key_of(self._keys[job], job.radii, self.profiles[judge].fingerprint, self.digests[span], gallery)

    def _missing(self, job: Job, span: tuple[int, int], reuse: bool) -> Iterator[Unit]:
        judges = []
        for judge, tally in self.tallies[job].items():
            if tally.error:
                continue
            if reuse and (shard := self._cache.get(self._shard_key(job, judge, span))):
                tally.add(span[0], shard)
            else:
                judges.append(judge)
        for first in range(0, len(judges), plan.JUDGES_AT_ONCE):
            yield Unit(job, tuple(judges[first : first + plan.JUDGES_AT_ONCE]), *span)

    def _weight(self, unit: Unit) -> float:
        return (unit.stop - unit.start) * plan.work_per_example(unit.job, self.profiles, len(unit.judges))

    def _work(self, units: list[Unit], export: Callable[[Runner, Unit, Outcome], None] | None) -> list[Unit]:
        """Do the units, and return those that must be done again."""
        again = []
        workers = self._cluster.lanes if self._cluster else self._pool.engage(len(units))
        for unit, outcome in spread(self._work_one, units, workers):
            self._progress.advance(self._weight(unit))
            if isinstance(outcome, Exception) and len(unit.judges) > 1:
                # One judge may be to blame, so each is tried alone.
                again += [replace(unit, judges=(judge,)) for judge in unit.judges]
            elif isinstance(outcome, Exception):
                self._fail(unit.job, unit.judges, outcome)
            elif outcome is not None:
                for judge, shard in zip(unit.judges, outcome.shards, strict=True):
                    self._cache.put(self._shard_key(unit.job, judge, (unit.start, unit.stop)), shard)
                    self.tallies[unit.job][judge].add(unit.start, shard)
                if export:
                    export(self, unit, outcome)
        return again

    def _work_one(self, worker: Worker, unit: Unit, upcoming: Unit | None) -> Outcome | None:
        job = unit.job
        if all(self.tallies[job][judge].error for judge in unit.judges):
            return None
        if self._cluster:
            return self._cluster.work(unit, self.fitted.get(job, []))
        identities = [self.profiles[subject].identity for subject in (job.victim, *unit.judges)]
        return worker.call("work", unit, identities, self.fitted.get(job, []), upcoming)

    def _fail(self, job: Job, judges: Sequence[Subject], error: Exception) -> None:
        if isinstance(error, InputError) and not isinstance(error, ModelFailure):
            raise error
        for judge in judges:
            self.tallies[job][judge].error = str(error) or type(error).__name__
