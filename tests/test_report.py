import csv
import json
import shutil
from pathlib import Path

import pytest
from linear import EPS, problem, true_accuracy
from playwright.sync_api import sync_playwright
from safetensors.torch import save_file

from robustbench_lite.results.archive import find_runs
from robustbench_lite.results.long_form import result_rows

NET = 'model: "net.py:build", weights: net.safetensors'
HOSTILE = "=1+1 <script>window.ran=1</script> | *a* $x_{$ \\input ../../\x1b[31m"
FIXTURES = Path(__file__).parent / "stored"


def ranking(project, out="leaderboard"):
    return json.loads((project.folder / out / "demo/exports/ranking.json").read_text())


@pytest.fixture
def site(project):
    entries = f"{{{NET}, defense: {{name: round, interval: [1/2, 1/4, 1/8]}}}}\n{{{NET}, label: {json.dumps(HOSTILE)}}}"
    project.suite(
        entries, f"{{attack: fgsm, eps: [0, {EPS}], knowledge: oblivious}}\n{{attack: fgsm, eps: {EPS}, source: net}}"
    )
    assert "\x1b" not in project.evaluate().output
    project.rbl("report")
    return project.folder / "leaderboard"


def test_names_stay_text_in_every_format(site):
    exports = site / "demo/exports"
    assert sum(row["entry"].startswith("'=1+1") for row in csv.DictReader((exports / "ranking.csv").open())) == 1
    assert (
        r"\=1+1 &lt;script&gt;window.ran=1&lt;/script&gt; \| \*a\* \$x\_{\$ \\input"
        in (exports / "ranking.md").read_text()
    )
    assert r"\$x\_\{\$ \textbackslash{}input" in (exports / "ranking.tex").read_text()
    assert HOSTILE in {row["entry"] for row in json.loads((exports / "ranking.json").read_text())}
    assert not any("<script>" in file.read_text() for suffix in ("html", "svg") for file in site.rglob(f"*.{suffix}"))
    assert len(list((site / "demo/entries").iterdir())) == 5
    assert {file.name for file in (site / "demo/figures").glob("*.pdf")} == {
        "accuracy.pdf",
        "trade-off.pdf",
        "setting-by-eps.pdf",
        "transfer.pdf",
    }


def test_our_figure_is_never_exported_as_autoattacks(project, site):
    info = json.loads(next(site.glob("demo/exports/model_info/*/net.json")).read_text())
    assert info["autoattack_acc"] is None
    assert info["external"] == f"{100 * true_accuracy(project.model, project.x, project.y):.2f}"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_site_works_in_a_browser(site):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, errors = browser.new_page(viewport={"width": 375, "height": 700}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("requestfailed", errors.append)
        page.on("pageerror", errors.append)
        page.goto((site / "index.html").as_uri())
        page.get_by_role("link", name="demo").click()
        names = page.locator(".board tbody tr:visible td:nth-child(2)")
        page.get_by_role("button", name="Entry").first.press("Enter")
        assert names.all_inner_texts()[0].startswith("=1+1 <script>")
        page.get_by_label("Search").fill("INTERVAL=0.5")
        assert names.count() == 1
        page.get_by_label("Search").fill("")
        page.get_by_label("Show").select_option(label="without a defense")
        assert names.count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        names.first.get_by_role("link").click()
        assert page.locator(".gallery img").count() == 12
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert (page.evaluate("window.ran"), errors) == (None, [])
        assert all(url.startswith(("file:", "data:")) for url in requests)
        plain = browser.new_page(java_script_enabled=False)
        plain.goto((site / "demo/index.html").as_uri())
        assert plain.locator(".board tbody tr:visible").count() == 5


def test_a_weakly_attacked_entry_never_outranks_and_equals_tie(project):
    project.suite(f"{{{NET}, label: weak}}\n{{{NET}, label: twin}}", f"{{attack: random-sign, eps: {EPS}}}")
    project.write("suite.yaml", Path("suite.yaml").read_text().replace("cascade", "cascade\n    only: [net, twin]"))
    project.evaluate()
    project.rbl("report")
    rows = ranking(project)
    assert [(row["entry"], row["rank"], row["tied_with_above"]) for row in rows] == [
        ("net", 1, False),
        ("twin", 1, True),
        ("weak", 3, False),
    ]
    assert rows[2]["worst_case"] > rows[0]["worst_case"]


def test_results_merge_only_where_they_match_and_a_conflict_is_named(project):
    project.evaluate("--out", "first")
    project.evaluate("--out", "second", "--model", "net.py:build,label=untrained")
    project.evaluate("--out", "third", "--limit", 32)
    assert not project.rbl("report", "first", "second", "third").stderr
    assert [(row["entry"], row["examples"]) for row in ranking(project, "first")] == [
        ("net", 64),
        ("untrained", 64),
        ("net", 32),
    ]
    save_file(problem(seed=1)[0].state_dict(), "net.safetensors")
    project.evaluate("--out", "fourth")
    assert "'net' is one model in first/demo" in project.rbl("report", "first", "fourth").stderr
    assert len(ranking(project, "first")) == 2


def test_a_newer_format_is_refused(project):
    project.evaluate()
    (manifest,) = Path("leaderboard").rglob("run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "Upgrade robustbench-lite" in project.rbl("report", code=2).output


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_every_released_format_opens_whole(project, stored):
    (run,) = find_runs(stored)
    expected = list(csv.DictReader((stored / "results.csv").open()))
    found = result_rows(run)
    assert [(row["entry"], row["attack"]) for row in found] == [(row["entry"], row["attack"]) for row in expected]
    for column in ("accuracy", "worst_case", "clean_accuracy", "top5"):
        assert [row[column] for row in found] == pytest.approx([float(row[column]) for row in expected])
    project.rbl("report", stored, "--out", "site")
    assert any("data:image/png" in page.read_text() for page in Path("site").glob("*/entries/*.html"))
