"""`rbl evaluate`, `check`, `train` and `report`."""

import sys
from pathlib import Path
from typing import Any

import click

from robustbench_lite.cli.output import PATH, complain, data_option, json_option, print_json
from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import Model, SuiteFile


def _suite_names(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from robustbench_lite.registry import installed

    names = [plugin.name for _, plugin in installed().all(SuiteFile) if plugin.name.startswith(typed)]
    return names or [CompletionItem(typed, "file")]


suite_argument = click.argument("suite", shell_complete=_suite_names)


@click.command()
@suite_argument
@click.option("--limit", type=int, help="Use only the first N examples.")
@data_option
@click.option("--model", "models", multiple=True, metavar="SPEC", help="Add a row, as in net.py:build,weights=w.pt")
@click.option("--defense", "defenses", multiple=True, metavar="SPEC", help="Add defended rows, as in round,interval=1")
@click.option("--out", type=PATH, default="leaderboard", show_default=True, help="Where the results go.")
@click.option("--export", type=PATH, help="Also save the adversarial examples here, for `rbl verify`.")
@click.option("--device", help="cpu, mps, cuda or cuda:0,cuda:2. By default every GPU.")
@click.option("--workers", type=int, help="How many worker processes; 0 runs in this one.")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Ray cluster.")
@click.option("--batch-size", type=int, help="By default it suits the model and the device.")
@click.option("--cache/--no-cache", default=True, help="Whether to reuse finished work.")
@json_option
def evaluate(as_json: bool, **settings: Any) -> None:
    """Run SUITE: a YAML file, or a name from `rbl list suites`."""
    from robustbench_lite.registry import installed
    from robustbench_lite.report.terminal import show
    from robustbench_lite.results.boards import boards
    from robustbench_lite.results.long_form import fooling_rows, ranking_rows, result_rows
    from robustbench_lite.run.options import Options
    from robustbench_lite.run.session import conduct

    for problem in installed().problems:
        complain(problem)
    finished = conduct(Options(**settings))
    run = finished.run
    if as_json:
        rows = {"results": result_rows(run), "ranking": ranking_rows(boards([run])), "fooling": fooling_rows(run)}
        print_json({"suite": run.manifest.suite, "folder": str(finished.folder), **rows, "failures": finished.failures})
    else:
        for table in finished.tables:
            show(table)
        kept = (
            " The tables of a larger run were left in place."
            if finished.folder and finished.folder.name == run.slot
            else ""
        )
        click.echo(f"Wrote results.csv and README.md in {finished.folder}.{kept}")
    for failure in finished.failures:
        complain(failure)
    sys.exit(1 if finished.failures else 0)


@click.command()
@suite_argument
@data_option
def check(suite: str, data: Path | None) -> None:
    """Validate SUITE without running it."""
    from robustbench_lite.run.checks import check_names, check_parameters
    from robustbench_lite.run.options import Options
    from robustbench_lite.suite.reading import read_suite

    read = read_suite(Options(suite).suite_path, data)
    check_names(read)
    check_parameters(read)
    click.echo(f"The suite is valid: {len(read.rows)} entries, {sum(len(c.test.eps) for c in read.columns)} columns.")


@click.command()
@click.argument("model")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**32 - 1))
@click.option("--device", help="cpu, mps or cuda:N.")
@click.option("--out", type=PATH, help="The weights file to write.  [default: MODEL.safetensors]")
def train(model: str, seed: int, device: str | None, out: Path | None) -> None:
    """Repeat MODEL's training recipe."""
    from robustbench_lite.engine.devices import pick_device
    from robustbench_lite.loading import training
    from robustbench_lite.registry import installed, load_target

    plugin = installed().find(Model, model)
    if not (plugin.recipe and plugin.dataset):
        raise InputError(f"'{plugin.name}' has no training recipe.")
    out = out or Path(f"{plugin.name}.safetensors")
    out = out / f"{plugin.name}.safetensors" if out.is_dir() or not out.suffix else out
    if out.exists():
        raise InputError(f"{out} already exists. Move it, or choose another --out.")
    recipe = load_target(plugin, plugin.recipe)
    training.save_weights(
        training.train(load_target(plugin), recipe, plugin.dataset, plugin.name, seed, pick_device(device)), out
    )
    click.echo(f"Wrote {out}. Evaluate it with: --model {plugin.name},weights={out}")


@click.command()
@click.argument("folders", nargs=-1, type=PATH, metavar="[DIR]...")
@click.option("--out", type=PATH, help="Where the site goes.  [default: the first DIR]")
def report(folders: tuple[Path, ...], out: Path | None) -> None:
    """Build a static site from the results in each DIR (by default, leaderboard)."""
    from robustbench_lite.report.site import write_site

    folders = folders or (Path("leaderboard"),)
    for conflict in write_site(folders, out or folders[0]):
        complain(conflict)
    click.echo(f"Wrote {(out or folders[0]) / 'index.html'}")


COMMANDS = (evaluate, check, train, report)
