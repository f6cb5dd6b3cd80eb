"""Paired comparison of two entries, or of two runs."""

from pathlib import Path

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.results.archive import current_runs
from robustbench_lite.results.boards import Board, Standing, boards
from robustbench_lite.results.long_form import Row
from robustbench_lite.results.statistics import paired_p_value


def compare(first: str, second: str, default: Path) -> list[Row]:
    """Each side is a folder of results, FOLDER:ENTRY, or an entry in `default`."""
    (left, left_label), (right, right_label) = _side(first, default), _side(second, default)
    pairs = [
        (board, a, b)
        for board in left
        for other in right
        if (board.digest, board.norm, board.eps) == (other.digest, other.norm, other.eps)
        and (board.suite == other.suite or not {b.suite for b in left} & {b.suite for b in right})
        for a in board.standings
        for b in other.standings
        if (a.label, b.label) == (left_label or right_label or a.label, right_label or left_label or a.label)
        or (not left_label and not right_label and len(board.standings) == len(other.standings) == 1)
    ]
    if not (rows := [row for pair in pairs if (row := _paired(*pair))]):
        raise InputError(f"'{first}' and '{second}' have no entry, examples and threat model in common.")
    return rows


def _side(spec: str, default: Path) -> tuple[list[Board], str | None]:
    cuts = [(spec, ""), *((spec[:at], spec[at + 1 :]) for at, mark in enumerate(spec) if mark == ":")]
    folder, label = next(((Path(path), rest) for path, rest in cuts if path and Path(path).exists()), (default, spec))
    found = boards(current_runs(folder if folder.is_dir() or folder == default else folder.parent), with_clean=True)
    labels = {standing.label for board in found for standing in board.standings}
    if label and label not in labels:
        raise InputError(f"'{label}' is no folder of results, nor an entry in {folder}. {nearest(label, labels)}")
    return found, label or None


def _paired(board: Board, first: Standing, second: Standing) -> Row | None:
    if first.robust is None or second.robust is None:
        return None
    names = first.run.arrays["names"][: board.examples]
    return {
        "suite": board.suite,
        "threat": board.threat,
        "examples": board.examples,
        "first": first.label,
        "second": second.label,
        "first_accuracy": float(first.robust.mean()),
        "second_accuracy": float(second.robust.mean()),
        "p_value": paired_p_value(first.robust, second.robust),
        "same_attacks": {c.title for c, _ in first.attacks} == {c.title for c, _ in second.attacks},
        "only_first": names[first.robust > second.robust].tolist(),
        "only_second": names[first.robust < second.robust].tolist(),
    }
