"""Tables as Markdown, LaTeX and CSV. In each, names stay text."""

import csv
import io
import re
from collections.abc import Sequence

from robustbench_lite.report.table import Table
from robustbench_lite.results.long_form import Row

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "≈": r"$\approx$",
    "∞": r"$_\infty$",
    "–": "--",
}


def one_line(text: str) -> str:
    """Without line breaks, terminal escapes or changes of writing direction."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+", " ", text)


def markdown_text(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.|^[-+=]", r"\\\g<0>", text)


def markdown(table: Table) -> str:
    lines = [[markdown_text(cell) for cell in row] for row in [table.header, *table.rows]]
    lines.insert(1, ["---"] * len(table.header))
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"## {markdown_text(table.title)}\n\n{grid}" + (f"\n{table.note}\n" if table.note else "")


def latex(table: Table) -> str:
    """Needs the booktabs package."""

    def text(cell: str) -> str:
        return one_line(cell).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{text(table.title)}}}"]
    lines += [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def csv_text(rows: Sequence[Row]) -> str:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list({name: None for row in rows for name in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _csv_value(name, value) for name, value in row.items()} for row in rows)
    return buffer.getvalue()


def _csv_value(name: str, value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas.
        return f"'{one_line(value)}" if one_line(value).lstrip().startswith(("=", "+", "-", "@")) else one_line(value)
    return round(value, 8) if isinstance(value, float) and name != "eps" else value
