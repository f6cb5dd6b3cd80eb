"""What the subcommands share."""

import json
import re
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
data_option = click.option("--data", type=PATH, help="Where the suite's data set is.")


def complain(message: str) -> None:
    # Names from users and plugins must not reach the terminal as escape codes.
    click.echo(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", message), err=True)


def print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=1))
