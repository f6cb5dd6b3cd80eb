import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from linear import EPS, problem, true_accuracy
from safetensors.torch import save_file
from scipy.stats import binomtest

import robustbench_lite as rbl
from robustbench_lite.run import worker
from robustbench_lite.store.evidence import Evidence

NET = 'model: "net.py:build", weights: net.safetensors'


@pytest.fixture
def units(monkeypatch):
    """The units of work that get done."""
    done, work = [], worker.work
    monkeypatch.setattr(worker, "work", lambda setting, unit, *rest: done.append(unit) or work(setting, unit, *rest))
    return done


def test_a_run_writes_the_true_figure_with_its_interval_and_provenance(project):
    output = project.evaluate().stdout
    (row,) = project.rows()
    expected = true_accuracy(project.model, project.x, project.y)
    interval = binomtest(round(64 * expected), 64).proportion_ci(method="wilson")
    assert [float(row[key]) for key in ("accuracy", "accuracy_low", "accuracy_high")] == pytest.approx(
        [expected, *interval]
    )
    assert [row[key] for key in ("entry", "attack", "knowledge", "norm", "examples")] == [
        "net",
        "cascade",
        "adaptive",
        "linf",
        "64",
    ]
    assert f"{100 * expected:.1f}" in output
    assert "\x1b" not in output
    home = project.folder / "leaderboard/demo"
    assert f"{100 * expected:.1f}" in (home / "README.md").read_text()
    assert "<svg" in (home / "accuracy.svg").read_text()
    manifest = json.loads(next(home.glob("runs/*/run.json")).read_text())
    assert len(manifest["entries"][0]["weights_sha256"]) == len(manifest["digests"]["64"]) == 64
    assert manifest["versions"]["torch"]


def test_run_suite_returns_the_table_and_writes_nothing(project):
    table = rbl.run_suite("suite.yaml", limit=32, workers=0)
    assert table.accuracy.tolist() == [true_accuracy(project.model, project.x[:32], project.y[:32])]
    assert not (project.folder / "leaderboard").exists()


def test_paths_count_from_the_suite_file(project, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    table = rbl.run_suite(project.folder / "suite.yaml", workers=0)
    assert table.accuracy[0] == true_accuracy(project.model, project.x, project.y)


def test_an_oblivious_attack_is_made_once_for_all_defenses_and_then_cached(project, units):
    project.suite(
        f"{{{NET}, defense: {{name: round, interval: [1/8, 1/16]}}}}",
        "{attack: fgsm, eps: [0.01, 0.02], knowledge: oblivious}",
    )
    project.evaluate()
    assert [len(unit.judges) for unit in units if unit.job.attack.name == "fgsm"] == [3]
    first = project.rows()
    units.clear()
    project.evaluate()
    assert (units, project.rows()) == ([], first)
    for row in (row for row in first if row["attack"] == "fgsm" and row["defense"]):
        settings = {
            "eps": row["eps"],
            "attack": "fgsm",
            "knowledge": "oblivious",
            "defense": row["defense"].replace("(", ",")[:-1],
        }
        assert float(row["accuracy"]) == rbl.evaluate(project.model, (project.x, project.y), **settings).robust_accuracy


@pytest.mark.parametrize(
    "edit", ["code", "imported module", "lazily imported module", "file it reads", "weights", "data"]
)
def test_an_edit_never_returns_the_old_result(project, edit):
    sign = {"code": "+1", "imported module": "helper.SIGN", "lazily imported module": "__import__('helper').SIGN"}.get(
        edit, "SETTING"
    )
    source = f"""
    from pathlib import Path
    from torch import nn
    {"import helper" if edit == "imported module" else ""}
    SETTING = int(Path(__file__).with_name("sign.txt").read_text())

    class build(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Flatten(), nn.Linear(192, 10))

        def forward(self, x):
            return {sign} * super().forward(x)
    """
    for name, text in (("net.py", source), ("helper.py", "SIGN = +1"), ("sign.txt", "+1")):
        project.write(name, text)
    project.evaluate()
    assert project.accuracies()["net"] > 0
    if edit == "weights":
        save_file({key: -value for key, value in project.model.state_dict().items()}, "net.safetensors")
    elif edit == "data":
        np.savez("data.npz", images=1 - project.x.numpy(), labels=project.y.numpy())
    else:
        path = project.folder / {"code": "net.py", "file it reads": "sign.txt"}.get(edit, "helper.py")
        path.write_text(path.read_text().replace("+1", "-1"))
    project.evaluate()
    assert project.accuracies()["net"] == 0


def test_the_worst_case_joins_attacks_and_smaller_radii(project):
    project.suite(tests=f"{{attack: random-sign, eps: [{EPS}, 0.005]}}\n{{attack: fgsm, norm: l2, eps: 0.006}}")
    project.evaluate()
    expected = true_accuracy(project.model, project.x, project.y)
    ranking = {(row["norm"], row["eps"]): row for row in project.rows(name="demo/ranking.csv")}
    assert float(ranking["linf", str(EPS)]["worst_case"]) == expected >= float(ranking["linf", "0.005"]["worst_case"])
    assert float(ranking["l2", "0.006"]["worst_case"]) > expected
    assert [row["properly_attacked"] for row in ranking.values()] == ["True", "False", "False"]


def test_measures_have_their_closed_forms(project):
    save_file({key: value.roll(1, 0) for key, value in project.model.state_dict().items()}, "other.safetensors")
    project.suite(
        f"{{{NET}, defense: {{name: contrast, factor: 1}}, label: same}}",
        "{attack: fgsm, eps: 0.2, source: net}\n{attack: ifgsm, eps: 0.2, target: 3}\n"
        "{attack: fool-ascent, eps: 1, limit: 4}",
        "metrics: [top5, distortion, destruction_rate, differing_channels, logit_trace]\n",
    )
    project.evaluate()
    rows = {(row["entry"], row["attack"]): row for row in project.rows()}
    moved = rows["same", "fgsm"]
    assert (moved["knowledge"], moved["source"]) == ("transfer", "net")
    assert [float(moved[key]) for key in ("distortion", "destruction_rate", "differing_channels")] == pytest.approx(
        [0.2, 0, 1]
    )
    assert (float(rows["net", "ifgsm"]["target_success"]), rows["net", "cascade"]["top5"]) == (1, "")
    attacked = rbl.evaluate(project.model, (project.x, project.y), eps=0.2, attack="fgsm").adversarial
    assert float(moved["top5"]) == (project.model(attacked).topk(5).indices == project.y[:, None]).sum() / 64
    assert "fool-ascent" not in {attack for _, attack in rows}
    assert [float(row["fooled"]) for row in project.rows(name="demo/fooling.csv")] == [1, 1]


def test_a_common_perturbation_is_fitted_on_the_training_split_only(project):
    x = problem(count=200)[1]
    y = project.model(x).argmax(1)
    perturbations = []
    for test in (slice(100, 150), slice(150, 200)):
        np.savez("data.npz", x_train=x[:100], y_train=y[:100], x_test=x[test], y_test=y[test])
        project.suite(tests="{attack: common, eps: 0.05, epochs: 3}")
        project.evaluate("--no-cache")
        (file,) = (project.folder / "leaderboard/demo/perturbations").glob("*.npy")
        perturbations.append(np.load(file))
        assert file.with_suffix(".png").exists()
    assert np.array_equal(*perturbations)
    moved = (x[test] + torch.from_numpy(perturbations[1])).clamp(0, 1)
    assert float(project.rows()[1]["accuracy"]) == pytest.approx(
        (project.model(moved).argmax(1) == y[test]).float().mean()
    )


def test_a_limited_run_leaves_the_full_one(project):
    project.evaluate()
    full = project.rows()
    assert "larger run" in project.evaluate("--limit", 20).output
    assert project.rows() == full
    assert len(list(project.folder.glob("leaderboard/demo/runs/*/run.json"))) == 2


def test_models_and_defenses_are_added_from_the_command_line(project):
    project.evaluate("--model", "net.py:build,weights=net.safetensors,label=mine", "--defense", "blur,sigma=0")
    expected = true_accuracy(project.model, project.x, project.y)
    assert project.accuracies() == {"net": expected, "mine": expected, "mine + blur(sigma=0)": expected}


def test_an_entry_that_misses_its_declared_accuracy_fails_alone(project):
    project.suite(
        f"{{{NET}, mean: 0.9, std: 0.2, clean_accuracy: 1, label: wrong}}\n{{{NET}, clean_accuracy: 1, label: right}}"
    )
    assert "`clean_accuracy` declares 1" in project.evaluate(code=1).stderr
    assert set(project.accuracies()) == {"net", "right"}


def test_gates(project):
    project.suite(rest=f"gates:\n  - {{eps: {EPS}, min_accuracy: 0.1}}\n  - {{eps: {EPS}, min_accuracy: 0.99}}\n")
    (failure,) = json.loads(project.evaluate("--json", "--out", "before", code=1).stdout)["failures"]
    assert failure.startswith("Gate 2 failed: 'net'")
    project.suite(rest=f"gates:\n  - {{eps: {EPS}, max_drop: 0.01, against: before}}\n")
    project.evaluate()
    assert "replace" in project.evaluate("--out", "before", code=2).output
    assert "same examples" in project.evaluate("--limit", 10, code=1).stderr
    save_file(problem(seed=1)[0].state_dict(), "net.safetensors")
    assert "fell from" in project.evaluate(code=1).stderr


def test_compare_gives_the_paired_test_and_the_examples(project):
    project.suite(f"{{{NET}, defense: {{name: round, interval: 1/4}}, label: rounded}}")
    project.evaluate()
    pair = json.loads(project.rbl("compare", "net", "rounded", "--json").stdout)[0]
    bare, rounded = (
        rbl.evaluate(project.model, (project.x, project.y), eps=EPS, defense=d).robust
        for d in ([], "round,interval=1/4")
    )
    assert pair["only_first"] == [str(index) for index in np.flatnonzero(bare & ~rounded)]
    assert pair["p_value"] == pytest.approx(
        binomtest(int((bare & ~rounded).sum()), int((bare != rounded).sum())).pvalue
    )
    shutil.copytree("leaderboard", "copy")
    assert {pair["p_value"] for pair in json.loads(project.rbl("compare", "copy", "leaderboard", "--json").stdout)} == {
        1
    }
    assert "Did you mean 'rounded'" in project.rbl("compare", "net", "roundd", code=2).output


@pytest.mark.parametrize(
    ("forgery", "message"), [("verdict", "verdicts differ"), ("image", "moved an image"), ("original", "originals")]
)
def test_exports_verify_and_forgeries_do_not(project, forgery, message):
    project.evaluate("--export", "proof")
    (finding,) = json.loads(project.rbl("verify", "proof", "--suite", "suite.yaml", "--json").stdout).values()
    assert finding["verified"] == 64 * true_accuracy(project.model, project.x, project.y)
    (file,) = (project.folder / "proof").rglob("*.npz")
    evidence = Evidence.load(file)
    {"verdict": evidence.robust, "image": evidence.adversarial[0], "original": evidence.originals[:1, 0, 0, :1]}[
        forgery
    ][...] = 0
    evidence.save(file)
    assert message in project.rbl("verify", "proof", "--suite", "suite.yaml", code=1).stderr


def test_a_result_saved_from_python_verifies(project):
    rbl.evaluate(project.model, (project.x, project.y), eps=EPS).save("proof.npz")
    assert "yes" in project.rbl("verify", "proof.npz", "--model", "net.py:build,weights=net.safetensors").stdout
    assert "differ" in project.rbl("verify", "proof.npz", "--model", "net.py:build", code=1).stderr


def test_the_cache_is_shown_and_pruned(project, units):
    project.evaluate()
    assert "records: 0 bytes" not in project.rbl("cache").output
    assert "Freed 0 bytes" in project.rbl("cache", "prune", "--older-than", 1).output
    project.rbl("cache", "prune")
    assert "records: 0 bytes" in project.rbl("cache").output
    project.evaluate()
    assert len(units) == 2


def test_light_commands_and_a_repeat_never_import_torch(project, common_cache):
    words = ["evaluate", "mnist", "--limit", "20", "--workers", "0"]
    first = project.rbl(*words).stdout
    script = f"""
import sys
from robustbench_lite.cli.main import main
for words in (["--help"], ["list"], {words}, ["report"]):
    try:
        main(words)
    except SystemExit as exit:
        assert exit.code == 0
assert "torch" not in sys.modules
"""
    assert first in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
