"""The shipped suites."""

from pathlib import Path

import robustbench_lite as rbl


@rbl.hookimpl
def register_plugins() -> list[rbl.SuiteFile]:
    files = sorted(Path(__file__).parent.glob("*.yaml"))
    return [rbl.SuiteFile(file.stem, str(file), _description(file)) for file in files]


def _description(file: Path) -> str:
    return file.read_text("utf-8").partition("\ndescription: ")[2].partition("\n")[0]
