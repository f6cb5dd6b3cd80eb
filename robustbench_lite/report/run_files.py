"""The files that `rbl evaluate` writes for people and scripts."""

import io

import numpy as np

from robustbench_lite.report.formats import csv_text, markdown, markdown_text
from robustbench_lite.report.table import Table
from robustbench_lite.report.tables import board_table, findings_tables, fooling_tables, sweep_tables
from robustbench_lite.results.boards import boards
from robustbench_lite.results.long_form import fooling_rows, ranking_rows, result_rows
from robustbench_lite.results.run import Run
from robustbench_lite.store.files import file_name

READING = (
    "Ranges are Wilson 95% intervals. An example counts only if it is also correct when clean. "
    "Every accuracy under attack is an upper bound on robustness."
)


def run_files(run: Run) -> tuple[dict[str, bytes], list[Table]]:
    """The files by name, and the tables for the terminal."""
    # Matplotlib is slow to import, and a repeat from the cache does without it.
    from robustbench_lite.report.figures import accuracy_curves, rendered
    from robustbench_lite.report.pictures import png, visible

    ranked = boards([run])
    tables = [board_table(board) for board in ranked if board.proper]
    tables += [*sweep_tables(run), *fooling_tables(run), *findings_tables(run)]
    curves = accuracy_curves([run])
    parts = [f"# {markdown_text(run.manifest.suite)}\n", markdown_text(run.manifest.description) + "\n", READING + "\n"]
    parts += ["![Accuracy against eps](accuracy.svg)\n"] if curves else []
    texts = {"results.csv": csv_text(result_rows(run)), "ranking.csv": csv_text(ranking_rows(ranked))}
    texts |= {"fooling.csv": csv_text(fooling)} if (fooling := fooling_rows(run)) else {}
    texts["README.md"] = "\n".join([*filter(str.strip, parts), *map(markdown, tables)])
    files = {name: text.encode() for name, text in texts.items()}
    files |= {"accuracy.svg": rendered(curves, "svg")} if curves else {}
    for index, cell in enumerate(run.cells):
        if (perturbation := run.arrays.get(f"fitted/{index}")) is not None:
            name = f"perturbations/{file_name(f'{run.entries[cell.entry].label} {cell.title} {cell.norm} {cell.eps}')}"
            np.save(buffer := io.BytesIO(), perturbation)
            files |= {f"{name}.npy": buffer.getvalue(), f"{name}.png": png(visible(perturbation))}
    return files, tables
