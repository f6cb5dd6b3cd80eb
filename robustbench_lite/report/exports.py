"""A suite's rankings, for papers and other tools."""

import json
from collections.abc import Sequence
from typing import Any

from robustbench_lite.report.formats import csv_text, latex, markdown
from robustbench_lite.report.table import Table
from robustbench_lite.results.boards import Board, Standing
from robustbench_lite.results.long_form import ranking_rows
from robustbench_lite.store.files import file_name
from robustbench_lite.suite.numbers import write_number

_ROBUSTBENCH_NORMS = {"linf": "Linf", "l2": "L2"}


def export_files(boards: Sequence[Board], tables: Sequence[Table]) -> dict[str, str]:
    rows = ranking_rows(boards)
    return {
        "ranking.csv": csv_text(rows),
        "ranking.json": "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n",
        "ranking.md": "\n".join(map(markdown, tables)),
        "ranking.tex": "% Needs \\usepackage{booktabs}\n" + "\n".join(map(latex, tables)),
    }


def model_info_path(board: Board, standing: Standing) -> str | None:
    """Only a properly attacked entry gets a RobustBench file."""
    if not standing.proper or standing.robust is None or board.norm not in _ROBUSTBENCH_NORMS:
        return None
    threat = file_name(f"{_ROBUSTBENCH_NORMS[board.norm]} {board.eps} {board.digest}")
    return f"model_info/{threat}/{file_name(standing.label)}.json"


def model_info(board: Board, standing: Standing) -> dict[str, Any]:
    """`autoattack_acc` is filled only by standard AutoAttack itself. Our own figure goes under `external`."""
    assert standing.robust is not None
    standard = [
        left
        for cell, left in standing.attacks
        if cell.attack == "autoattack"
        and cell.direct
        and len(left) == board.examples
        and not any(flag.startswith("not-standard") for flag in cell.flags)
    ]
    attacks = ", ".join(dict.fromkeys(cell.title for cell, _ in standing.attacks))
    return {
        "link": None,
        "name": standing.label,
        "authors": None,
        "additional_data": None,
        "number_forward_passes": None,
        "dataset": board.dataset,
        "venue": None,
        "architecture": standing.entry.model,
        "eps": write_number(board.eps),
        "clean_acc": f"{100 * standing.clean.mean():.2f}",
        "reported": None,
        "autoattack_acc": f"{100 * standard[0].mean():.2f}" if standard else None,
        "external": f"{100 * standing.robust.mean():.2f}",
        "footnote": f"'external' is robustbench-lite's worst case over {attacks}, on {board.examples} examples.",
    }
