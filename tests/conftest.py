import csv
import os
import textwrap
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from linear import EPS, problem
from safetensors.torch import save_file

from robustbench_lite.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")

NET = """
from torch import nn

def build(classes=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, classes))
"""
SUITE = f"""\
name: demo
dataset: {{name: npz, path: data.npz}}
entries:
  - {{model: "net.py:build", weights: net.safetensors, label: net}}
tests:
  - attack: cascade
    eps: {EPS}
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RBL_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def common_cache(tmp_path_factory, monkeypatch):
    """One cache for the tests that run the same shipped suite."""
    monkeypatch.setenv("RBL_CACHE", str(tmp_path_factory.getbasetemp() / "common-cache"))


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return SHARED


class Project:
    """A user's folder: a linear model, its weights, data, and a suite."""

    def __init__(self, folder):
        self.folder = folder
        self.model, self.x, self.y = problem()
        self.write("net.py", NET)
        self.write("suite.yaml", SUITE)
        save_file(self.model.state_dict(), folder / "net.safetensors")
        np.savez(folder / "data.npz", images=self.x.numpy(), labels=self.y.numpy())

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def suite(self, entries="", tests="", rest=""):
        """The suite, with more entries and tests: one YAML mapping to a line."""
        entries, tests = (
            "".join(f"  - {line.strip()}\n" for line in lines.strip().splitlines()) for lines in (entries, tests)
        )
        self.write("suite.yaml", SUITE.replace("tests:\n", entries + "tests:\n") + tests + rest)

    def rbl(self, *words, code=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def evaluate(self, *words, code=0):
        return self.rbl("evaluate", "suite.yaml", "--workers", 0, *words, code=code)

    def rows(self, out="leaderboard", name="demo/results.csv"):
        with (self.folder / out / name).open() as file:
            return list(csv.DictReader(file))

    def accuracies(self, out="leaderboard"):
        return {row["entry"]: float(row["accuracy"]) for row in self.rows(out) if row["accuracy"]}

    def install(self, monkeypatch, name, source):
        """A separate distribution with one entry point, as pip would leave it."""
        from robustbench_lite.registry import installed

        self.write(f"site/{name}.py", source)
        self.write(f"site/{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        self.write(f"site/{name}-1.dist-info/entry_points.txt", f"[robustbench_lite]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(self.folder / "site")
        monkeypatch.setenv("PYTHONPATH", str(self.folder / "site"), prepend=os.pathsep)
        installed.cache_clear()


@pytest.fixture
def project(tmp_path, monkeypatch):
    from robustbench_lite.registry import installed

    monkeypatch.chdir(tmp_path)
    yield Project(tmp_path)
    installed.cache_clear()
