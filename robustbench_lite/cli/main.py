"""The `rbl` command. Each subcommand imports what it needs only when it runs."""

import sys
from typing import Any

import click

from robustbench_lite.cli import auditing, authoring, housekeeping, running
from robustbench_lite.cli.output import complain
from robustbench_lite.contract.errors import InputError, RunError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            complain(f"Error: {error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            complain("Interrupted. Finished work is kept: run the same command again to go on.")
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="robustbench-lite")
def main() -> None:
    """Measure how robust an image classifier or a defense really is.

    Start with: rbl evaluate mnist --limit 200
    """


for command in (*running.COMMANDS, *auditing.COMMANDS, *authoring.COMMANDS, *housekeeping.COMMANDS):
    main.add_command(command)
