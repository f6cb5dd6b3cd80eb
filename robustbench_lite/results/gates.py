"""Conditions that a run must meet."""

from collections.abc import Iterator
from pathlib import Path

from robustbench_lite.contract.errors import InputError
from robustbench_lite.results.archive import current_runs
from robustbench_lite.results.boards import Board, boards, threat_text
from robustbench_lite.results.run import Run
from robustbench_lite.suite.reading import Suite
from robustbench_lite.suite.schema import Gate


def load_baselines(suite: Suite, home: Path | None) -> dict[str, list[Run]]:
    """The stored runs that gates refer to. `home` is where this run will be written."""
    baselines = {}
    for index, gate in enumerate(suite.settings.gates):
        if gate.against is not None:
            with suite.at(("gates", index), "against"):
                baselines[gate.against] = runs = current_runs(suite.folder / gate.against)
                if home and any(Path(run.origin).resolve().is_relative_to(home.resolve()) for run in runs):
                    raise InputError("This run would replace the one it is checked against. Copy that one elsewhere.")
    return baselines


def failed_gates(suite: Suite, run: Run, baselines: dict[str, list[Run]]) -> list[str]:
    own = boards([run], with_clean=True) if suite.settings.gates else []
    return [
        f"Gate {number} failed: {failure}"
        for number, gate in enumerate(suite.settings.gates, 1)
        for failure in _failures(
            gate, suite, _at(gate, own), boards(baselines.get(gate.against or "", []), with_clean=True)
        )
    ]


def _at(gate: Gate, found: list[Board]) -> list[Board]:
    return [board for board in found if board.eps == gate.eps and (board.norm == gate.norm or not gate.eps)]


def _accuracies(found: list[Board]) -> dict[str, float]:
    return {s.label: float(s.robust.mean()) for board in found for s in board.standings if s.robust is not None}


def _failures(gate: Gate, suite: Suite, own: list[Board], stored: list[Board]) -> Iterator[str]:
    now, threat = _accuracies(own), threat_text(gate.norm, gate.eps)
    before = _accuracies([board for board in _at(gate, stored) if own and board.digest == own[0].digest])
    for label in (row.label for row in suite.select(gate.entry)):
        if label not in now:
            yield f"'{label}' has no figure at {threat}."
            continue
        if gate.min_accuracy is not None and now[label] < gate.min_accuracy:
            yield f"'{label}' scores {now[label]:.4f} at {threat}, under min_accuracy {gate.min_accuracy:g}."
        if gate.max_drop is not None and label not in before:
            yield f"{gate.against} has no figure for '{label}' at {threat} on the same examples."
        elif gate.max_drop is not None and round(before[label] - now[label], 9) > gate.max_drop:
            fall = f"from {before[label]:.4f} to {now[label]:.4f}"
            yield f"'{label}' fell {fall} at {threat}, over max_drop {gate.max_drop:g}."
