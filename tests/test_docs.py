import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("common_cache")

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/plugins.md"])
def test_python_snippets_run(project, page):
    snippets = blocks(page, "python")
    assert snippets
    for snippet in snippets:
        exec(snippet, {"__name__": "snippet"})
    if page == "docs/python.md":
        run_commands(page)


@pytest.mark.parametrize("page", ["docs/suites.md", "docs/leaderboard.md"])
def test_commands_run(project, page):
    project.write("my-suite.yaml", blocks("docs/suites.md", "yaml")[0])
    run_commands(page)


def run_commands(page):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", "".join(blocks(page, "sh"))], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
