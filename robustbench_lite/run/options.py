"""What a caller may choose about a run, apart from the suite itself."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import SuiteFile
from robustbench_lite.registry import installed


@dataclass(frozen=True)
class Options:
    suite: str
    limit: int | None = None
    data: Path | None = None
    models: tuple[str, ...] = ()
    defenses: tuple[str, ...] = ()
    out: Path | None = None
    export: Path | None = None
    device: str | None = None
    workers: int | None = None
    cluster: str | None = None
    batch_size: int | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        for name, lowest in (("limit", 1), ("batch_size", 1), ("workers", 0)):
            if (value := getattr(self, name)) is not None and value < lowest:
                raise InputError(f"`{name}` must be at least {lowest}, but it is {value}.")

    @property
    def suite_path(self) -> Path:
        path = Path(self.suite).expanduser()
        if path.is_file() or path.suffix.lower() in (".yaml", ".yml"):
            return path
        return Path(installed().find(SuiteFile, self.suite).target)

    @property
    def command(self) -> str:
        """What reproduces the figures. It may be published, so it names no folder outside the current one."""
        suite = Path(self.suite)
        words = ["rbl", "evaluate", suite.name if suite.is_absolute() else self.suite]
        words += ["--limit", str(self.limit)] if self.limit else []
        words += ["--data", self.data.name] if self.data else []
        words += [word for spec in self.models for word in ("--model", spec)]
        return shlex.join(words + [word for spec in self.defenses for word in ("--defense", spec)])
