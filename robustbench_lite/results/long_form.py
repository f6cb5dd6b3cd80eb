"""Results as rows of plain values: what results.csv, ranking.csv and the JSON exports hold."""

from collections.abc import Iterable
from typing import Any

from robustbench_lite.contract.flags import name_of
from robustbench_lite.results.boards import Board, worst_case
from robustbench_lite.results.run import Mask, Run
from robustbench_lite.results.statistics import rate, wilson

Row = dict[str, Any]


def result_rows(run: Run) -> list[Row]:
    """One row for each cell that measures robustness."""
    cells = [index for index, cell in enumerate(run.cells) if cell.measures_robustness]
    shown = [metric for metric in run.manifest.metrics if metric != "logit_trace"]
    shown += [name for name in ("target_success", "queries") if any(name in run.cells[i].metrics for i in cells)]
    return [_result_row(run, index, shown) for index in cells]


def _result_row(run: Run, index: int, metrics: list[str]) -> Row:
    cell = run.cells[index]
    entry, done = run.entries[cell.entry], not cell.error
    worst = worst_case(run, cell.entry, cell.norm, cell.eps, cell.examples) if done else None
    row: Row = {"entry": entry.label, "model": entry.model, "defense": entry.defense}
    row |= {key: getattr(cell, key) for key in ("attack", "knowledge", "source", "target", "norm", "eps", "examples")}
    row |= _rate("accuracy", run.survivors(index) if done else None)
    row |= _rate("clean_accuracy", run.clean(cell.entry)[: cell.examples] if done else None)
    row |= _rate("raw_accuracy", run.right(index) if done else None) | _rate("worst_case", worst)
    for metric in metrics:
        row[metric] = cell.metrics.get(metric)
        if metric == "top5":
            ends = (
                wilson(round(cell.metrics[metric] * cell.examples), cell.examples)
                if metric in cell.metrics
                else (None, None)
            )
            row |= {"top5_low": ends[0], "top5_high": ends[1]}
    return row | {
        "flags": " ".join(map(name_of, cell.flags)),
        "status": "ok" if done else "failed",
        "error": cell.error,
    }


def fooling_rows(run: Run) -> list[Row]:
    return [
        {"entry": run.entries[cell.entry].label, "attack": cell.title, "examples": cell.examples}
        | {name: cell.metrics.get(name) for name in ("fooled", "median_confidence", "queries")}
        | {"error": cell.error}
        for cell in run.cells
        if not cell.measures_robustness
    ]


def ranking_rows(boards: Iterable[Board]) -> list[Row]:
    return [
        {"suite": board.suite, "norm": board.norm, "eps": board.eps, "examples": board.examples, "rank": rank}
        | {"tied_with_above": tied, "entry": standing.label, "properly_attacked": standing.proper}
        | _rate("worst_case", standing.robust)
        | _rate("clean_accuracy", None if standing.robust is None else standing.clean)
        | _rate("oblivious", standing.surviving("oblivious"))
        | _rate("one_step", standing.surviving(one_step=True))
        | {"flags": " ".join(map(name_of, standing.flags))}
        for board in boards
        for standing, (rank, tied) in zip(board.standings, board.ranks, strict=True)
    ]


def _rate(name: str, hits: Mask | None) -> Row:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (None,) * 3 if hits is None else rate(hits), strict=True))
