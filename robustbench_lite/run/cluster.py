"""Units of work on a Ray cluster. Models and images travel with them, so the nodes need no shared files."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from robustbench_lite.contract.errors import InputError, RunError, require
from robustbench_lite.run.plan import Unit
from robustbench_lite.run.pool import Pool, perform
from robustbench_lite.run.setting import Outcome, Setting
from robustbench_lite.store.digests import core_digest, plugin_digest
from robustbench_lite.suite.grid import Subject

_RETRIES = 3


class Cluster:
    """Ray schedules the units, and redoes those of a node that dies. The local `pool` only reads files."""

    def __init__(self, address: str, pool: Pool, setting: Setting) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        self._ray = ray = require("ray", "robustbench-lite[ray]")
        self._connects = not ray.is_initialized()
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level="error")
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot reach a Ray cluster at '{address}': {error}") from error
        resources = ray.cluster_resources()
        gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 1))
        self.kind = "cuda" if gpus else "cpu"
        self.description = f"ray ({gpus or cpus} x {self.kind})"
        # Twice what can run, so that the next units' images are already on their way.
        self.lanes = range(2 * (gpus or cpus))
        self._setting, self._pool = replace(setting, device=self.kind, threads=1), pool
        self._task = ray.remote(num_gpus=int(gpus > 0), max_retries=_RETRIES, max_calls=0)(_work)
        self._models: dict[Subject, Any] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self._models.clear()
        if self._connects:
            self._ray.shutdown()

    def work(self, unit: Unit, fitted: Sequence[Any]) -> Outcome:
        with self._lock:
            for subject in {unit.job.victim, *unit.judges} - self._models.keys():
                self._models[subject] = self._ray.put(self._pool.call("pack_subject", subject))
            examples = self._pool.call("pack_examples", unit)
        models = {subject: self._models[subject] for subject in (unit.job.victim, *unit.judges)}
        try:
            outcome = self._ray.get(self._task.remote(self._setting, unit, models, examples, fitted, _code(unit)))
        except self._ray.exceptions.RayError as error:
            raise RunError(f"Its worker failed on the cluster: {str(error).strip().splitlines()[-1]}") from error
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _code(unit: Unit) -> tuple[str, str]:
    return core_digest(), plugin_digest(unit.job.plugin)


def _work(
    setting: Setting,
    unit: Unit,
    models: Mapping[Subject, Any],
    examples: Any,
    fitted: Sequence[Any],
    code: tuple[str, str],
) -> Outcome | Exception:
    import ray

    try:
        if _code(unit) != code:
            raise InputError("A node has other versions of robustbench-lite, torch or the attack than this machine.")
        fetch = {subject: partial(ray.get, reference) for subject, reference in models.items()}
        return perform("work_packed", setting, unit, fetch, examples, fitted)
    except (InputError, RunError) as error:
        return error
