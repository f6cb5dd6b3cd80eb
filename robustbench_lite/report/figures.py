"""The plots. Each function returns None when the results hold nothing for it."""

import io
import math
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robustbench_lite.report.formats import one_line
from robustbench_lite.report.pictures import visible
from robustbench_lite.results.boards import NORM_NAMES, Board
from robustbench_lite.results.run import Run
from robustbench_lite.results.statistics import rate
from robustbench_lite.suite.numbers import read_number, write_number

MAX_LINES = 12
MAX_PANELS = 6
_MAX_PICTURES = 24
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes differ as well.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rbl",
    "font.size": 9,
    "axes.titlesize": 9,
}
_ONE_SETTING = re.compile(r"(\w+)\((\w+)=([^,()]+)\)")

Grid = dict[tuple[str, str], float]
styled = rc_context(_STYLE)


@styled
def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return buffer.getvalue()


@styled
def accuracy_curves(runs: Sequence[Run]) -> Figure | None:
    panels: dict[tuple[Any, ...], dict[str, dict[float, tuple[float, ...]]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        for index, cell in enumerate(run.cells):
            if cell.measures_robustness and not cell.error and cell.target is None and not cell.source:
                key = (cell.title, cell.norm, cell.examples, run.manifest.digests[cell.examples])
                curve = panels[key][run.entries[cell.entry].label]
                curve.setdefault(0, rate(run.clean(cell.entry)[: cell.examples]))
                curve.setdefault(cell.eps, rate(run.survivors(index)))
    keys = sorted(panels, key=lambda key: -max(map(len, panels[key].values())))[:MAX_PANELS]
    if not keys:
        return None
    means = {
        label: np.mean([point[0] for point in curve.values()])
        for key in keys[::-1]
        for label, curve in panels[key].items()
    }
    labels = sorted(means, key=lambda label: -means[label])[:MAX_LINES]
    figure, axes = _panels(len(keys), legend=len(labels))
    handles = {}
    for (title, norm, examples, digest), axis in zip(keys, axes, strict=True):
        for place, label in enumerate(sorted(labels)):
            if points := panels[title, norm, examples, digest].get(label):
                radii = sorted(points)
                value, low, high = 100 * np.array([points[eps] for eps in radii]).T
                (handles[label],) = axis.plot(radii, value, **_line(place))
                axis.fill_between(radii, low, high, color=handles[label].get_color(), alpha=0.15, linewidth=0)
        axis.set(title=f"{_short(title)}, {examples:,} examples", xlabel=f"eps ({NORM_NAMES.get(norm, norm)})")
        axis.set(ylabel="Accuracy, %", ylim=(-2, 102))
    _legend(figure, {label: handles[label] for label in labels}, len(means))
    return figure


@styled
def clean_against_robust(boards: Sequence[Board]) -> Figure | None:
    chosen = [board for board in boards if board.proper and len(board.standings) > 1][:MAX_PANELS]
    if not chosen:
        return None
    labels = [standing.label for standing in chosen[-1].standings if standing.proper][:MAX_LINES]
    figure, axes = _panels(len(chosen), legend=len(labels))
    handles = {}
    for board, axis in zip(chosen, axes, strict=True):
        points = {
            s.label: (100 * s.clean.mean(), 100 * s.robust.mean())
            for s in board.standings
            if s.proper and s.robust is not None
        }
        axis.plot(*zip(*points.values(), strict=True), ".", color="#999999", markersize=3)
        for place, label in enumerate(sorted(labels)):
            if label in points:
                (handles[label],) = axis.plot(*points[label], **_line(place, linestyle="", markersize=7))
        axis.set(title=board.threat, xlabel="Clean accuracy, %", ylabel="Worst-case accuracy, %", ylim=(-4, 104))
    _legend(figure, handles, len(chosen[-1].standings))
    return figure


@styled
def setting_by_eps(run: Run) -> Figure | None:
    """A defense's one swept setting, such as the rounding interval, against eps."""
    settings = filter(None, (_ONE_SETTING.fullmatch(entry.defense) for entry in run.entries))
    swept = {found[0]: (f"{found[1]} {found[2]}", found[3]) for found in settings if read_number(found[3]) is not None}
    grids: dict[tuple[str, str, str], Grid] = defaultdict(dict)
    for index, cell in enumerate(run.cells):
        entry = run.entries[cell.entry]
        if (entry.defense in swept or not entry.defense) and cell.measures_robustness and not cell.error:
            top5 = "top5" in run.manifest.metrics and "top5" in cell.metrics
            title = f"{'Top-5' if top5 else 'Accuracy'}, %: {entry.model}, {cell.attack}, {cell.knowledge}"
            value = cell.metrics["top5"] if top5 else run.survivors(index).mean()
            for axis, row in (
                [swept[entry.defense]] if entry.defense else {(axis, "none") for axis, _ in swept.values()}
            ):
                grids[title, axis, "eps"][row, write_number(cell.eps)] = value
    return _heat_maps({key: grid for key, grid in grids.items() if len({row for row, _ in grid}) > 2})


@styled
def transfer_matrix(run: Run) -> Figure | None:
    grids: dict[tuple[str, str, str], Grid] = defaultdict(dict)
    for index, cell in enumerate(run.cells):
        if cell.source and cell.eps and cell.measures_robustness and cell.target is None and not cell.error:
            key = (f"Accuracy, %: {cell.attack}, eps {write_number(cell.eps)}", "Made on", "Judged on")
            grids[key][cell.source, run.entries[cell.entry].label] = run.survivors(index).mean()
    return _heat_maps(grids)


@styled
def common_perturbations(run: Run) -> Figure | None:
    found = {(cell.entry, cell.title): index for index, cell in enumerate(run.cells) if f"fitted/{index}" in run.arrays}
    distinct = {run.arrays[f"fitted/{index}"].tobytes(): index for index in reversed(found.values())}
    shown = sorted(distinct.values(), key=lambda index: (run.cells[index].black_box, index))[:_MAX_PICTURES]
    if not shown:
        return None
    figure, axes = _panels(len(shown), across=6, size=(1.6, 2))
    for index, axis in zip(shown, axes, strict=True):
        cell, pixels = run.cells[index], visible(run.arrays[f"fitted/{index}"])
        axis.imshow(
            pixels if pixels.shape[2] == 3 else pixels[:, :, 0], cmap="gray", vmin=0, vmax=255, interpolation="none"
        )
        axis.set_title(textwrap.fill(_short(f"{run.entries[cell.entry].label}: {cell.title}"), 22), fontsize=7)
        axis.set_axis_off()
    return figure


@styled
def logit_traces(run: Run) -> Figure | None:
    traces = {
        entry.label: run.arrays[f"trace/{i}"] for i, entry in enumerate(run.entries) if f"trace/{i}" in run.arrays
    }
    if not (labels := list(traces)[:MAX_PANELS]):
        return None
    figure, axes = _panels(len(labels), across=3, size=(3.2, 2.4))
    for label, axis in zip(labels, axes, strict=True):
        steps, logits = traces[label][:, 0], traces[label][:, 1:]
        axis.plot(steps, logits[:, np.argsort(-logits.max(0))[:10]], color="#999999", linewidth=0.8)
        axis.plot(steps, logits[:, run.labels[0]], color=_COLOURS[0], linewidth=2)
        axis.set(title=_short(label), xlabel="Step along the FGSM direction", ylabel="Logits (true class thick)")
    return figure


def _heat_maps(grids: dict[tuple[str, str, str], Grid]) -> Figure | None:
    if not (keys := list(grids)[:MAX_PANELS]):
        return None
    figure, axes = _panels(len(keys), size=(4.9, 4.2))
    for key, axis in zip(keys, axes, strict=True):
        rows, columns = (list(dict.fromkeys(names))[: 2 * MAX_LINES] for names in zip(*grids[key], strict=True))
        values = 100 * np.array([[grids[key].get((row, column), np.nan) for column in columns] for row in rows])
        axis.imshow(values, cmap="cividis", vmin=0, vmax=100, aspect="auto", interpolation="none")
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value):
                colour = "black" if value > 55 else "white"
                axis.text(
                    column, row, f"{value:.0f}", ha="center", va="center", fontsize=7, color=colour, in_layout=False
                )
        axis.set_xticks(range(len(columns)), [_short(name, 20) for name in columns], rotation=40, ha="right")
        axis.set_yticks(range(len(rows)), [_short(name, 20) for name in rows])
        axis.set(title=_short(key[0], 60), ylabel=key[1], xlabel=key[2])
    return figure


def _panels(
    count: int, across: int = 2, size: tuple[float, float] = (4.9, 3.3), legend: int = 0
) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, across), math.ceil(count / across)
    width = max(size[0] * columns, 7.5 if legend else 0)
    figure = Figure((width, size[1] * rows + 0.2 * math.ceil(legend / 2)), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _line(place: int, **changes: Any) -> dict[str, Any]:
    dashes = "-" if place < len(_COLOURS) else "--"
    return {
        "color": _COLOURS[place % len(_COLOURS)],
        "marker": "osD^v<>PXph*"[place],
        "markersize": 4,
        "linestyle": dashes,
        **changes,
    }


def _legend(figure: Figure, handles: dict[str, Any], total: int) -> None:
    title = f"The best {len(handles)} of {total} entries" if total > MAX_LINES else None
    names = [_short(label) for label in handles]
    columns = 4 if max(map(len, names), default=0) < 20 else 2
    figure.legend(list(handles.values()), names, loc="outside lower center", ncols=columns, frameon=False, title=title)


def _short(text: str, width: int = 52) -> str:
    text = one_line(text)
    return text if len(text) <= width else text[: width - 1] + "…"
