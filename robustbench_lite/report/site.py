"""`rbl report`: stored runs as a static site."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from robustbench_lite.report import figures
from robustbench_lite.report.entry_page import entry_page
from robustbench_lite.report.exports import export_files, model_info, model_info_path
from robustbench_lite.report.run_files import READING
from robustbench_lite.report.tables import board_table, findings, fooling_tables, sweep_tables
from robustbench_lite.results.archive import find_runs, suite_folder
from robustbench_lite.results.boards import Board, Standing, boards
from robustbench_lite.results.run import Run
from robustbench_lite.store.files import file_name, write_whole

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_GENERATED = ("entries", "exports", "figures")

Files = dict[str, str | bytes]


def write_site(folders: Sequence[Path], out: Path) -> list[str]:
    """Merge the runs in `folders` into a site in `out`. Returns any conflicts between them."""
    suites = defaultdict(list)
    for run in {Path(run.origin).resolve(): run for folder in folders for run in find_runs(folder)}.values():
        # Pages must not show the folders of the machine that built them.
        run.origin = "/".join(Path(run.origin).resolve().parts[-4:])
        suites[run.manifest.suite].append(run)
    summaries, conflicts = [], []
    for name, runs in sorted(suites.items()):
        runs.sort(key=lambda run: (-len(run.labels), -len(run.cells)))
        ranked, home = boards(runs), suite_folder(out, name)
        files = _suite_files(runs, ranked)
        for generated in _GENERATED:
            shutil.rmtree(home / generated, ignore_errors=True)
        for path, content in files.items():
            write_whole(home / path, content)
        conflicts += [conflict for board in ranked for conflict in board.conflicts]
        summaries.append(_summary(runs, ranked, home.name))
    write_whole(out / "index.html", _page("index.html", "", suites=summaries))
    for asset in ("site.css", "site.js"):
        write_whole(out / asset, (Path(__file__).parent / "templates" / asset).read_bytes())
    write_whole(out / ".nojekyll", "")
    return list(dict.fromkeys(conflicts))


def _page(template: str, root: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(root=root, reading=READING, **content)


def _summary(runs: list[Run], ranked: list[Board], folder: str) -> dict[str, Any]:
    hardest = [
        board
        for board in ranked
        if board.proper and (board.norm, board.examples) == (ranked[0].norm, ranked[0].examples)
    ]
    entries = {entry.label for run in runs for entry in run.entries}
    return {
        "manifest": runs[0].manifest,
        "folder": folder,
        "entries": len(entries),
        "table": board_table(hardest[-1]) if hardest else None,
    }


def _suite_files(runs: list[Run], ranked: list[Board]) -> Files:
    links: dict[tuple[Run, int], str] = {}
    taken: set[str] = set()
    for number, run in enumerate(runs):
        for index, entry in enumerate(run.entries):
            name = file_name(entry.label if entry.label not in taken else f"{entry.label} run {number}")
            links[run, index] = f"entries/{name}.html"
            taken.add(entry.label)
    tables = [board_table(board) for board in ranked]
    files: Files = {f"exports/{name}": text for name, text in export_files(ranked, tables).items()}
    downloads = list(files)
    placings: dict[tuple[Run, int], list[tuple[Board, Standing]]] = defaultdict(list)
    infos = defaultdict(list)
    for board in ranked:
        for standing in board.standings:
            placings[standing.run, standing.index].append((board, standing))
            if path := model_info_path(board, standing):
                files[f"exports/{path}"] = json.dumps(model_info(board, standing), indent=2) + "\n"
                infos[standing.run, standing.index].append((board.threat, f"../exports/{path}"))
    for place, link in links.items():
        files[link] = _page("entry.html", "../../", infos=infos[place], **entry_page(*place, placings[place]))
    plots = []
    for name, caption, figure in _figures(runs, ranked):
        files |= {f"figures/{name}.{kind}": figures.rendered(figure, kind) for kind in ("svg", "pdf")}
        plots.append((f"figures/{name}", caption))
    sections = [
        {"board": board, "table": table, "extras": [(links[s.run, s.index], findings(s)) for s in board.standings]}
        for board, table in zip(ranked, tables, strict=True)
    ]
    details = [(run, [*sweep_tables(run), *fooling_tables(run)]) for run in runs]
    pages = {entry.label: links[run, index] for run in reversed(runs) for index, entry in enumerate(run.entries)}
    content = {"sections": sections, "plots": plots, "downloads": downloads, "details": details, "pages": pages}
    return files | {"index.html": _page("suite.html", "../", manifest=runs[0].manifest, **content)}


def _figures(runs: list[Run], ranked: list[Board]) -> Iterator[tuple[str, str, Any]]:
    candidates = [
        ("accuracy", "Accuracy against eps, with 95% bands", figures.accuracy_curves(runs)),
        ("trade-off", "Clean against worst-case accuracy", figures.clean_against_robust(ranked)),
        ("setting-by-eps", "The defense's setting against eps", figures.setting_by_eps(runs[0])),
        ("transfer", "Transfer: accuracy on examples made for another model", figures.transfer_matrix(runs[0])),
        ("perturbations", "The common perturbations", figures.common_perturbations(runs[0])),
        ("logit-trace", "Logits along the first example's FGSM direction", figures.logit_traces(runs[0])),
    ]
    return (candidate for candidate in candidates if candidate[2] is not None)
