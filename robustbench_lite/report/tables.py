"""The tables that people read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from robustbench_lite.contract.flags import name_of
from robustbench_lite.report.table import Table, percent, share, with_interval
from robustbench_lite.results.boards import NORM_NAMES, Board, Standing
from robustbench_lite.results.long_form import fooling_rows
from robustbench_lite.results.run import Run
from robustbench_lite.results.statistics import wilson
from robustbench_lite.suite.numbers import write_number

FAILED = "failed"
WEAK = "weakly-attacked: no strong adaptive attack was run at this threat model, so the true figure may be far lower"
MEASURES = {
    "accuracy": "Accuracy, %",
    "top5": "Top-5 accuracy, %",
    "target_success": "Targeted success, %",
    "confidence": "Mean confidence, %",
    "label_confidence": "Mean confidence in the label, %",
    "error_confidence": "Mean confidence on errors, %",
    "differing_channels": "Differing channels, %",
    "destruction_rate": "Destruction rate, %",
    "distortion": "Mean RMS distortion of errors",
    "distance": "Median distance to an error",
    "queries": "Queries per example",
}
_PLAIN_NUMBERS = {"distortion": "{:.4f}", "distance": "{:.3g}", "queries": "{:.0f}"}
_ALWAYS_SHOWN = ("accuracy", "target_success", "distance", "queries")


def findings(standing: Standing) -> list[str]:
    return standing.flags + ([] if standing.proper or standing.robust is None else [WEAK])


def board_table(board: Board) -> Table:
    standings = board.standings
    figures = {
        "Worst case, %": [share(s.robust, FAILED) for s in standings],
        "Clean, %": [share(None if s.robust is None else s.clean) for s in standings],
        "FGSM, %": [share(s.surviving(one_step=True)) for s in standings],
        "Oblivious, %": [share(s.surviving("oblivious")) for s in standings],
        "Findings": [", ".join(dict.fromkeys(map(name_of, findings(s)))) for s in standings],
    }
    figures = {name: values for name, values in figures.items() if any(values) or name == "Findings"}
    rows = [
        [f"{rank or ''}{' ≈' if tied else ''}", standing.label, *values]
        for standing, (rank, tied), *values in zip(standings, board.ranks, *figures.values(), strict=True)
    ]
    note = (
        "≈ marks an entry that a paired test cannot separate from the one above."
        if any(t for _, t in board.ranks)
        else ""
    )
    return Table(f"{board.threat}, {board.examples:,} examples", ["Rank", "Entry", *figures], rows, 2, note)


def sweep_tables(run: Run) -> Iterator[Table]:
    """Every cell of the run. Attacks with the same eps values and examples share a table."""
    sweeps: dict[tuple[Any, ...], dict[float, int]] = defaultdict(dict)
    for index, cell in enumerate(run.cells):
        if cell.measures_robustness:
            sweeps[cell.norm, cell.examples, cell.entry, cell.title][cell.eps] = index
    groups: dict[tuple[Any, ...], list[dict[float, int]]] = defaultdict(list)
    for (norm, examples, *_), sweep in sweeps.items():
        groups[norm, examples, tuple(sorted(sweep))].append(sweep)
    for (norm, examples, radii), members in groups.items():
        place = f"{examples:,} examples, {NORM_NAMES.get(norm, norm)}"
        names = [[run.entries[(cell := run.cells[sweep[radii[0]]]).entry].label, cell.title] for sweep in members]
        measures = [measure for measure in MEASURES if measure in (*_ALWAYS_SHOWN, *run.manifest.metrics)]
        texts = {MEASURES[m]: [[_text(run, sweep[eps], m) for eps in radii] for sweep in members] for m in measures}
        texts = {
            title: rows for title, rows in texts.items() if any(text and text != FAILED for row in rows for text in row)
        } or dict([next(iter(texts.items()))])
        if len(radii) == 1:
            rows = [name + [own[line][0] for own in texts.values()] for line, name in enumerate(names)]
            yield Table(f"By attack: {place} {write_number(radii[0])}", ["Entry", "Attack", *texts], rows, 2)
            continue
        for title, own in texts.items():
            rows = [name + row for name, row in zip(names, own, strict=True) if any(row)]
            yield Table(f"{title}, by eps: {place}", ["Entry", "Attack", *map(write_number, radii)], rows, 2)


def fooling_tables(run: Run) -> Iterator[Table]:
    rows = [
        [row["entry"], row["attack"], str(row["examples"])]
        + [FAILED if row["error"] else percent(row[name]) for name in ("fooled", "median_confidence")]
        for row in fooling_rows(run)
    ]
    header = ["Entry", "Method", "Images", "Reach 99% confidence, %", "Median confidence, %"]
    if rows:
        yield Table(
            "Fooling images", header, rows, 2, "These start from no real image, and play no part in any ranking."
        )


def findings_tables(run: Run) -> Iterator[Table]:
    entries: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in run.cells:
        for flag in [*cell.flags, *([f"{FAILED}: {cell.error}"] if cell.error else [])]:
            entries[flag][run.entries[cell.entry].label] = None
    if entries:
        yield Table(
            "Findings", ["Finding", "Entries"], [[flag, "; ".join(labels)] for flag, labels in entries.items()], 2
        )


def _text(run: Run, index: int, measure: str) -> str:
    cell = run.cells[index]
    if cell.error:
        return FAILED
    if measure == "accuracy":
        return share(run.survivors(index))
    if (value := cell.metrics.get(measure)) is None:
        return ""
    if measure == "top5":
        return with_interval(value, *wilson(round(value * cell.examples), cell.examples))
    return _PLAIN_NUMBERS[measure].format(value) if measure in _PLAIN_NUMBERS else percent(value)
