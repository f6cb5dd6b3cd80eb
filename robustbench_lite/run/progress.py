"""A progress bar with a time estimate, shown only on a terminal."""

from rich import progress
from rich.console import Console


class Progress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
        self._bar = progress.Progress(
            *columns,
            console=console,
            transient=True,
            speed_estimate_period=600,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None)

    def __enter__(self) -> Progress:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, stage: str, total: float) -> None:
        self._bar.reset(self._task, total=total, description=stage)

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)
