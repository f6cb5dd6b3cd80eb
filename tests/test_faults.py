"""Faults, on real processes."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from linear import problem, true_accuracy

NET = 'model: "net.py:build", weights: net.safetensors'
HAZARDS = """
import os, time
from pathlib import Path
import robustbench_lite as rbl

def on_full_batches(action):
    def transform(images):
        if len(images) > 4:
            action()
        return images
    return lambda model: rbl.Preprocessed(model, transform)

def fail():
    raise ZeroDivisionError("my bug")

def die_once():
    if not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), 9)

def stall():
    while Path("stall").exists():
        Path("stalled").touch()
        time.sleep(0.05)

raises, crashes, dies_once, stalls = map(on_full_batches, [fail, os.abort, die_once, stall])
"""


def start(*words, **settings):
    command = [sys.executable, "-m", "robustbench_lite", "evaluate", "suite.yaml", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **settings)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def shards():
    return {path: path.stat().st_mtime_ns for path in Path(os.environ["RBL_CACHE"]).rglob("*.npz")}


def with_hazards(project, *names, tests=""):
    project.write("hazards.py", HAZARDS)
    project.suite("\n".join(f'{{{NET}, defense: "hazards.py:{name}", label: {name}}}' for name in names), tests)


def more_data(project, count=2500):
    _, project.x, project.y = problem(count=count)
    project.model = problem()[0]
    project.y = project.model(project.x).argmax(1)
    np.savez("data.npz", images=project.x, labels=project.y)


def test_failing_plugins_fail_alone_and_a_dead_workers_unit_is_redone(project):
    with_hazards(project, "raises", "crashes", "dies_once")
    errors = (process := start("--workers", 2)).communicate()[1]
    expected = true_accuracy(project.model, project.x, project.y)
    assert process.returncode == 1
    assert "ZeroDivisionError: my bug" in errors
    assert "crashed" in errors
    assert Path("died").exists()
    assert project.accuracies() == {"net": expected, "dies_once": expected}
    assert [row["status"] for row in project.rows()] == ["ok", "failed", "failed", "ok"]


def test_one_failing_judge_does_not_spoil_a_shared_attack(project):
    with_hazards(project, "raises", "stalls", tests="{attack: fgsm, eps: 0.01, knowledge: oblivious}")
    project.evaluate(code=1)
    assert [row["status"] for row in project.rows() if row["attack"] == "fgsm"] == ["ok", "failed", "ok"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_no_orphans_and_goes_on_from_where_it_was(project, how):
    with_hazards(project, "stalls")
    Path("stall").touch()
    # Tests that a shell started in the background would pass on an ignored SIGINT.
    process = start(
        "--workers", 2, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for(lambda: Path("stalled").exists() and shards())
    children, before = psutil.Process(process.pid).children(recursive=True), shards()
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    errors = process.communicate(timeout=20)[1]
    wait_for(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children), 20)
    if how == signal.SIGINT:
        assert "run the same command again" in errors
        assert "Traceback" not in errors
    Path("stall").unlink()
    project.evaluate()
    assert before.items() < shards().items()
    assert set(project.accuracies().values()) == {true_accuracy(project.model, project.x, project.y)}


def test_two_runs_at_once_and_any_worker_count_give_one_table(project):
    more_data(project)
    project.suite(tests="{attack: pgd, eps: 0.01, steps: 3}")
    processes = [start("--workers", workers) for workers in (1, 2)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 2
    project.evaluate("--no-cache", "--batch-size", 77, "--out", "alone")
    assert project.rows() == project.rows("alone")


def test_a_truncated_record_is_redone_and_a_truncated_run_is_named(project):
    project.evaluate()
    first = project.rows()
    for path in [*shards(), *Path("leaderboard").rglob("*.npz")]:
        path.write_bytes(path.read_bytes()[:200])
    assert "is damaged" in project.rbl("report", code=2).output
    project.evaluate()
    assert project.rows() == first
    project.rbl("report")


def test_a_full_disk_is_a_clear_error_and_leaves_earlier_results(project):
    project.evaluate()
    before = {path: path.read_bytes() for path in Path("leaderboard").rglob("*") if path.is_file()}
    more_data(project, 500)
    process = start("--workers", 0, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "Error: Cannot write" in errors
    assert before == {path: path.read_bytes() for path in Path("leaderboard").rglob("*") if path.is_file()}
    assert not list(Path(os.environ["RBL_CACHE"]).rglob("*.partial"))


def test_a_cache_that_cannot_be_written_says_how_to_move_it(project, monkeypatch):
    monkeypatch.setenv("RBL_CACHE", str(project.folder / "net.py"))
    assert "RBL_CACHE" in project.evaluate(code=1).output


def test_an_absent_device_is_refused(project):
    assert "not available" in project.evaluate("--device", "cuda:99", code=2).output
