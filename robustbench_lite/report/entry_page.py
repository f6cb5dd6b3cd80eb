"""What the page of one entry shows."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robustbench_lite.report.pictures import png
from robustbench_lite.report.table import Table, percent, share
from robustbench_lite.report.tables import FAILED, findings
from robustbench_lite.results.boards import Board, Standing, threat_text
from robustbench_lite.results.run import Run

_MAX_CLASSES = 20


def entry_page(run: Run, index: int, placings: Sequence[tuple[Board, Standing]]) -> dict[str, Any]:
    telling = [pair for pair in placings if pair[1].proper] or list(placings)
    return {
        "entry": run.entries[index],
        "manifest": run.manifest,
        "clean": share(run.clean(index) if run.entries[index].examples else None, FAILED),
        "headlines": [(board, share(standing.robust, FAILED)) for board, standing in telling[:4]],
        "findings": list(dict.fromkeys(flag for _, standing in telling for flag in findings(standing))),
        "attacks": _attack_table(run, index),
        "classes": [(board, bars) for board, standing in telling[-2:] if (bars := _class_bars(standing))],
        "galleries": list(_galleries(run, index)),
    }


def _attack_table(run: Run, entry: int) -> Table:
    cells = [index for index in run.cells_of[entry] if run.cells[index].eps and run.cells[index].measures_robustness]
    clean = run.clean(entry)
    broken = {i: clean[: run.cells[i].examples] & ~run.right(i) for i in cells if not run.cells[i].error}
    breakers: dict[tuple[str, float], Any] = {}
    for index, mask in broken.items():
        counts = breakers.setdefault((run.cells[index].norm, run.cells[index].eps), np.zeros(len(clean), np.int32))
        counts[: len(mask)] += mask
    rows = []
    for index in cells:
        cell = run.cells[index]
        figures = [f"{FAILED}: {cell.error}", *[""] * 5]
        if not cell.error:
            alone = broken[index] & (breakers[cell.norm, cell.eps][: cell.examples] == 1)
            counts = [np.count_nonzero(broken[index]), np.count_nonzero(alone), cell.forwards, cell.backwards]
            figures = [share(run.survivors(index)), *(f"{count:,}" for count in counts), f"{cell.seconds:.1f}"]
        rows.append([cell.title, threat_text(cell.norm, cell.eps), f"{cell.examples:,}", *figures])
    header = [
        "Attack",
        "Threat model",
        "Examples",
        "Accuracy, %",
        "Broke",
        "Broke alone",
        "Forwards",
        "Backwards",
        "Seconds",
    ]
    note = "Work that a sweep shares is counted at its first eps. Seconds are those of one worker."
    return Table("Attacks and their cost", header, rows, 2, note)


def _class_bars(standing: Standing) -> list[dict[str, Any]]:
    """The weakest classes first."""
    if standing.robust is None:
        return []
    classes, places, counts = np.unique(
        standing.run.labels[: len(standing.clean)], return_inverse=True, return_counts=True
    )
    clean, robust = (np.bincount(places, mask) / counts for mask in (standing.clean, standing.robust))
    return [
        {"name": classes[i], "examples": counts[i], "clean": percent(clean[i]), "robust": percent(robust[i])}
        for i in np.argsort(robust, kind="stable")[:_MAX_CLASSES]
    ]


def _galleries(run: Run, entry: int) -> Iterator[dict[str, Any]]:
    for index in run.cells_of[entry]:
        if f"gallery/{index}/rows" not in run.arrays:
            continue
        cell, parts = (
            run.cells[index],
            (run.arrays[f"gallery/{index}/{name}"] for name in ("rows", "pictures", "confidences")),
        )
        examples = [
            {
                "name": run.arrays["names"][row],
                "label": run.labels[row],
                "prediction": run.predictions(index)[row],
                "confidences": [percent(value) for value in confidences],
                "pictures": [base64.b64encode(png(picture)).decode() for picture in pictures],
            }
            for row, pictures, confidences in zip(*parts, strict=True)
        ]
        yield {"cell": cell, "threat": threat_text(cell.norm, cell.eps), "examples": examples}
