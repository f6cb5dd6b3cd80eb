"""A whole run of a suite: read, check, measure, publish."""

import json
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robustbench_lite.contract.errors import RunError
from robustbench_lite.contract.plugins import Plugin
from robustbench_lite.report.run_files import run_files
from robustbench_lite.report.table import Table
from robustbench_lite.results.archive import publish, suite_folder
from robustbench_lite.results.gates import failed_gates, load_baselines
from robustbench_lite.results.long_form import result_rows
from robustbench_lite.results.run import Run
from robustbench_lite.run.checks import check_names
from robustbench_lite.run.options import Options
from robustbench_lite.store.cache import Cache
from robustbench_lite.store.digests import core_digest, plugin_digest
from robustbench_lite.store.files import Arrays, key_of
from robustbench_lite.suite.reading import Suite, read_suite

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Finished:
    run: Run
    tables: list[Table]
    folder: Path | None
    """Where the tables were written."""
    failures: list[str]


def run_suite(
    suite: str | Path,
    *,
    data: str | Path | None = None,
    models: str | Sequence[str] = (),
    defenses: str | Sequence[str] = (),
    out: str | Path | None = None,
    export: str | Path | None = None,
    **options: Any,
) -> pandas.DataFrame:
    """The rows of results.csv. Tables are written only with `out`.

    The options are those of `rbl evaluate`: limit, device, workers, cluster, batch_size and cache. If a cell or a
    gate fails, this raises a `RunError` whose `table` holds the rest.
    """
    import pandas

    paths = {name: Path(path) for name, path in (("data", data), ("out", out), ("export", export)) if path is not None}
    specs = {
        name: (given,) if isinstance(given, str) else tuple(given)
        for name, given in (("models", models), ("defenses", defenses))
    }
    finished = conduct(Options(str(suite), **paths, **specs, **options))  # type: ignore[arg-type]
    table = pandas.DataFrame(result_rows(finished.run))
    if finished.failures:
        error = RunError("\n".join(finished.failures))
        error.table = table
        raise error
    return table


def conduct(options: Options) -> Finished:
    suite = read_suite(options.suite_path, options.data, options.models, options.defenses)
    plugins = check_names(suite)
    if not suite.rows:
        raise suite.document.error(("entries",), "There are no entries. List some, or add one with --model.")
    baselines = load_baselines(suite, options.out and suite_folder(options.out, suite.settings.name))
    cache, key = Cache(options.cache), _repeat_key(suite, plugins, options)
    if key and (kept := cache.get(key)):
        records, files, tables = _unpacked(kept)
        run = Run.from_files(records.__getitem__, "in the cache")
    else:
        run = _measure(suite, options, cache)
        records, (files, tables) = run.to_files(), run_files(run) if options.out else ({}, [])
        if key and options.out and not any(cell.error for cell in run.cells):
            with suppress(RunError):
                cache.put(key, _packed(records, files, tables))
    folder = publish(run, records, files, options.out) if options.out else None
    errors = [f"'{run.entries[c.entry].label}' failed under {c.title}: {c.error}" for c in run.cells if c.error]
    return Finished(run, tables, folder, [*dict.fromkeys(errors), *failed_gates(suite, run, baselines)])


def _measure(suite: Suite, options: Options, cache: Cache) -> Run:
    # Imported here, since a repeat from the cache needs none of them.
    from robustbench_lite.run.assembly import assemble
    from robustbench_lite.run.cluster import Cluster
    from robustbench_lite.run.exporting import export_unit
    from robustbench_lite.run.pool import Pool
    from robustbench_lite.run.progress import Progress
    from robustbench_lite.run.runner import Runner
    from robustbench_lite.run.setting import Setting

    settings, exports = suite.settings, options.export is not None
    setting = Setting(
        uuid.uuid4().hex, suite.dataset, suite.folder, settings.seed, settings.gallery, options.batch_size, exports
    )
    with ExitStack() as stack:
        pool = stack.enter_context(Pool(setting, options.workers))
        progress = stack.enter_context(Progress())
        pool.choose_devices(options.device)
        cluster = stack.enter_context(Cluster(options.cluster, pool, setting)) if options.cluster else None
        runner = Runner(suite, options.limit, pool, cluster, cache, progress)
        runner.run(partial(export_unit, options.export) if options.export else None)
    return assemble(runner, options.command, (cluster or pool).description)


def _repeat_key(suite: Suite, plugins: list[Plugin | None], options: Options) -> str | None:
    """A key for the whole run, if it can be known without loading anything."""
    own_files = suite.dataset.params.keys() & {"path", "train"} or any(row.subject.weights for row in suite.rows)
    if own_files or options.export or not all(plugin and plugin.self_contained for plugin in plugins):
        return None
    packages = {plugin.target.partition(".")[0]: plugin for plugin in plugins if plugin}
    code = [core_digest(), *map(plugin_digest, packages.values())]
    return key_of(code, suite.document.text, options.command, options.device, options.cluster)


def _packed(records: dict[str, bytes], files: dict[str, bytes], tables: list[Table]) -> Arrays:
    parts = {f"records/{name}": content for name, content in records.items()}
    parts |= {f"files/{name}": content for name, content in files.items()}
    parts["tables"] = json.dumps(list(map(asdict, tables))).encode()
    return {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}


def _unpacked(kept: Arrays) -> tuple[dict[str, bytes], dict[str, bytes], list[Table]]:
    records, files = (
        {name.removeprefix(prefix): content.tobytes() for name, content in kept.items() if name.startswith(prefix)}
        for prefix in ("records/", "files/")
    )
    return records, files, [Table(**table) for table in json.loads(kept["tables"].tobytes())]
