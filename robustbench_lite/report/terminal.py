"""Tables in the terminal."""

import re
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from robustbench_lite.report.formats import one_line
from robustbench_lite.report.table import Table

_PIPED_WIDTH = 240
_NAME_WIDTH = 24
_FIGURE_WIDTH = 13


def show(table: Table) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    for columns in _parts(table, console.width):
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column in columns:
            grid.add_column(Text(table.header[column]), overflow="fold")
        for row in table.rows:
            grid.add_row(*(_cell(row[column], console.is_terminal) for column in columns))
        console.print(
            Text(one_line(table.title), "bold"), grid, *([Text(table.note, "dim")] if table.note else []), "", sep="\n"
        )


def _parts(table: Table, width: int) -> Iterator[list[int]]:
    """The columns, in groups that fit the width, each led by the names."""
    names, figures = list(range(table.names)), list(range(table.names, len(table.header)))
    taken = sum(2 + min(_NAME_WIDTH, max((len(row[column]) for row in table.rows), default=0)) for column in names)
    room = max(2, (width - taken) // _FIGURE_WIDTH)
    for first in range(0, max(1, len(figures)), room):
        yield names + figures[first : first + room]


def _cell(content: str, narrow: bool) -> Text:
    if narrow and (figure := re.fullmatch(r"([\d.]+) \(([\d.]+–[\d.]+)\)", content)):
        return Text.assemble(figure[1], "\n", (figure[2], "dim"))
    return Text(one_line(content))
