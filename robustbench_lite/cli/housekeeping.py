"""`rbl list` and `rbl cache`."""

import click

from robustbench_lite.cli.output import complain, json_option, print_json
from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.contract.plugins import KINDS


@click.command("list")
@click.argument("kind", required=False)
@json_option
def list_plugins(kind: str | None, as_json: bool) -> None:
    """Show the installed models, defenses, attacks, datasets and suites, or one KIND."""
    from robustbench_lite.registry import installed
    from robustbench_lite.report.table import Table
    from robustbench_lite.report.terminal import show

    kinds = [known for known in KINDS if kind is None or kind.lower().removesuffix("s") == known.kind]
    if not kinds:
        raise InputError(f"Unknown kind '{kind}'. {nearest(kind or '', (f'{known.kind}s' for known in KINDS))}")
    registry = installed()
    found = {f"{known.kind}s": [[p.name, package, p.summary] for package, p in registry.all(known)] for known in kinds}
    header = ["Name", "Package", "Summary"]
    if as_json:
        print_json(
            {
                title: [dict(zip(map(str.lower, header), row, strict=True)) for row in rows]
                for title, rows in found.items()
            }
        )
    else:
        for title, rows in found.items():
            show(Table(title.capitalize(), header, rows, 3))
    for problem in registry.problems:
        complain(problem)


@click.group(invoke_without_command=True)
@click.pass_context
def cache(ctx: click.Context) -> None:
    """Show the cache's place and size. RBL_CACHE moves it."""
    from rich.filesize import decimal

    from robustbench_lite.store.cache import cache_folder, sizes

    if ctx.invoked_subcommand is None:
        click.echo("\n".join([str(cache_folder()), *(f"  {name}: {decimal(size)}" for name, size in sizes().items())]))


@cache.command()
@click.option("--older-than", "days", type=click.FloatRange(0), default=0, metavar="DAYS", help="Keep newer files.")
@click.option("--all", "everything", is_flag=True, help="Also trained weights and downloads.")
def prune(days: float, everything: bool) -> None:
    """Delete cached records. Stored results are not touched."""
    from rich.filesize import decimal

    from robustbench_lite.store import cache as store

    click.echo(f"Freed {decimal(store.prune(days, store.SECTIONS if everything else ('records',)))}.")


COMMANDS = (list_plugins, cache)
