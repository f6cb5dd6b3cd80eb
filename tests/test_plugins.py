import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def declaring(plugin):
    return f"import robustbench_lite as rbl\n\n@rbl.hookimpl\ndef register_plugins():\n    return [{plugin}]\n"


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("raises", "raise ImportError('no such thing')", "no such thing"),
        ("exits", "import sys; sys.exit(3)", "SystemExit"),
        ("empty", "", "declares nothing"),
        ("newer", declaring("rbl.Defense('x', 'a:b', api=99)"), "needs plugin API 99, not 1; upgrade robustbench-lite"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_work(project, monkeypatch, name, source, message):
    project.install(monkeypatch, f"plugin_{name}", source)
    listing = project.rbl("list")
    assert f"plugin_{name}" in listing.stderr
    assert message in listing.stderr
    assert "cascade" in listing.stdout
    project.evaluate()


def test_a_name_clash_is_reported_and_never_guessed(project, monkeypatch):
    project.install(
        monkeypatch, "rival", declaring("rbl.Defense('round', 'robustbench_lite_plugins.defenses.blur:blur')")
    )
    assert "'rival/round'" in project.rbl("list").stderr
    assert "Name clash" in project.evaluate("--defense", "round", code=2).output
    project.evaluate("--defense", "rival/round,sigma=0")
    assert len(set(project.accuracies().values())) == 1


def test_the_example_package_is_what_new_plugin_writes(project):
    project.rbl("new-plugin", "median")
    written = [file.relative_to("median") for file in Path("median").rglob("*") if file.is_file()]
    assert len(written) == 5
    for name in written:
        assert (Path("median") / name).read_text() == (ROOT / "plugins/example" / name).read_text()
    assert "already exists" in project.rbl("new-plugin", "median", code=2).output


def test_the_tutorial_runs(project, common_cache):
    """In an environment of its own, which sees this one's packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    packages = next(Path("env").glob("lib/*/site-packages"))
    own = next(path for path in sys.path if path.endswith("site-packages"))
    (packages / "parent.pth").write_text(f"import site; site.addsitedir({own!r})")
    aliases = (
        'pip() { python -m pip "$@" --no-deps --no-build-isolation -q; }; pytest() { python -m pytest -q "$@"; }\n'
    )
    aliases += 'rbl() { python -m robustbench_lite "$@"; }\n'
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL))
    environment = os.environ | {"PATH": f"{project.folder / 'env/bin'}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", aliases + commands], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"despeckle +rbl-despeckle", done.stdout)
    assert "cnn + despeckle(size=3)" in {row["entry"] for row in project.rows(name="mnist/results.csv")}
