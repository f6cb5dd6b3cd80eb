"""`rbl new-plugin` and `rbl schema`."""

import keyword
import re
from pathlib import Path
from string import Template

import click

from robustbench_lite.cli.output import print_json
from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import API_VERSION

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "declaration.py": "$package/__init__.py",
    "defense.py": "$package/defense.py",
    "test_defense.py": "tests/test_defense.py",
}


@click.command("new-plugin")
@click.argument("name")
def new_plugin(name: str) -> None:
    """Write a package, in the folder NAME, with a working defense and its test."""
    from robustbench_lite.contract.plugins import Defense
    from robustbench_lite.registry import installed
    from robustbench_lite.store.files import write_whole

    folder = Path(name)
    short = folder.name.lower()
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", short) or keyword.iskeyword(short):
        raise InputError(f"'{folder.name}' cannot name a package. Use letters, digits and hyphens, as in my-defense.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and was left as it is.")
    if installed().has(Defense, short):
        raise InputError(f"A defense called '{short}' is already installed. Choose another name.")
    stem = short.replace("_", "-").removeprefix("rbl-")
    values = {
        "name": short,
        "distribution": f"rbl-{stem}",
        "package": f"rbl_{stem.replace('-', '_')}",
        "api": API_VERSION,
    }
    for template, path in _FILES.items():
        text = (Path(__file__).parent / "templates" / f"{template}.txt").read_text()
        write_whole(folder / Template(path).substitute(values), Template(text).substitute(values))
    click.echo(
        f"Wrote {folder}. Next:\n  pip install -e {folder}\n  pytest {folder}\n"
        f"  rbl evaluate mnist --limit 200 --defense {short}"
    )


@click.command()
def schema() -> None:
    """Print the JSON Schema of suite files, for editors."""
    from robustbench_lite.suite.json_schema import json_schema

    print_json(json_schema())


COMMANDS = (new_plugin, schema)
