"""`rbl compare` and `rbl verify`."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from robustbench_lite.cli.output import PATH, complain, data_option, json_option, print_json

_NAMES_SHOWN = 8


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option(
    "--dir", "--out", "folder", type=PATH, default="leaderboard", show_default=True, help="Where entries are sought."
)
@json_option
def compare(first: str, second: str, folder: Path, as_json: bool) -> None:
    """A paired test between A and B: each an entry, a folder of results, or FOLDER:ENTRY."""
    from robustbench_lite.report.table import Table, percent
    from robustbench_lite.report.terminal import show
    from robustbench_lite.results import comparison

    def listed(names: list[str]) -> str:
        return f"{len(names)}: {', '.join(names[:_NAMES_SHOWN])}{', …' * (len(names) > _NAMES_SHOWN)}" if names else "0"

    pairs = comparison.compare(first, second, folder)
    if as_json:
        print_json(pairs)
        return
    rows = [
        [
            " / ".join(dict.fromkeys([pair["first"], pair["second"]])),
            f"{pair['suite']}, {pair['threat']}, {pair['examples']:,} examples"
            + ("" if pair["same_attacks"] else ", other attacks"),
            percent(pair["first_accuracy"]),
            percent(pair["second_accuracy"]),
            f"{pair['p_value']:.2g}",
            listed(pair["only_first"]),
            listed(pair["only_second"]),
        ]
        for pair in pairs
    ]
    header = ["Entry", "Threat model", "A, %", "B, %", "p", "Robust only in A", "Robust only in B"]
    show(Table("Worst cases", header, rows, 2, "p is McNemar's exact test. --json lists every example that changed."))


@click.command()
@click.argument("path", type=PATH)
@click.option("--model", metavar="SPEC", help="The model to check against.")
@click.option("--defense", metavar="SPEC", help="Its defenses, joined by ' + '.")
@click.option("--suite", help="The suite that made the export: it gives the models, and the true originals.")
@data_option
@click.option("--device", help="cpu, mps or cuda:N.")
@json_option
def verify(
    path: Path,
    model: str | None,
    defense: str | None,
    suite: str | None,
    data: Path | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Recheck the adversarial examples exported to PATH."""
    from robustbench_lite.contract.errors import InputError
    from robustbench_lite.report.table import Table
    from robustbench_lite.report.terminal import show
    from robustbench_lite.run.audit import audit
    from robustbench_lite.run.options import Options
    from robustbench_lite.suite import grid
    from robustbench_lite.suite.reading import read_suite
    from robustbench_lite.suite.specs import read_chain, read_entry

    if defense and not model:
        raise InputError("--defense goes with --model.")
    rows = list(grid.rows_of(read_entry(model), Path.cwd(), None)) if model else []
    rows = list(grid.defended(rows[0], read_chain(defense))) if defense else rows
    read = read_suite(Options(suite).suite_path, data, [model] if model else ()) if suite else None
    findings = audit(path, read, rows[0].subject if rows else None, device)
    if as_json:
        print_json({title: asdict(finding) for title, finding in findings.items()})
    else:
        lines = [
            [t, *map(str, (f.examples, f.claimed, f.verified)), "NO" if f.problems else "yes"]
            for t, f in findings.items()
        ]
        note = "" if suite else "The originals were taken on trust; --suite checks them against the data set."
        show(Table("Audit", ["Export", "Examples", "Claimed robust", "Found robust", "Confirmed"], lines, 1, note))
    problems = [problem for finding in findings.values() for problem in finding.problems]
    for problem in problems:
        complain(problem)
    sys.exit(1 if problems else 0)


COMMANDS = (compare, verify)
