import os
import threading
from pathlib import Path

import pytest
from test_faults import more_data, start, wait_for, with_hazards


@pytest.fixture
def cluster(project, monkeypatch, tmp_path_factory):
    """Two nodes on loopback, started in a folder that has none of the run's files."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Ray's workers otherwise run at low priority, and starve on a busy machine.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    utilities = pytest.importorskip("ray.cluster_utils")
    os.chdir(tmp_path_factory.mktemp("node"))
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    nodes = utilities.Cluster(True, head_node_args=node | {"include_dashboard": False, "_system_config": quick})
    second = nodes.add_node(**node)
    os.chdir(project.folder)
    yield nodes, second
    nodes.shutdown()


def test_a_cluster_gives_the_same_table_even_when_a_node_dies(project, cluster):
    nodes, second = cluster
    more_data(project)
    with_hazards(project, "stalls")
    marks = project.folder / "marks"
    marks.mkdir()
    source = Path("hazards.py").read_text().replace('Path("stall")', f"Path('{marks}/stall')")
    project.write("hazards.py", source.replace('Path("stalled")', f"Path(f'{marks}/{{os.getpid()}}')"))
    project.evaluate("--out", "alone")
    (marks / "stall").touch()

    def kill_a_busy_node():
        wait_for(lambda: len(list(marks.iterdir())) == 3)
        nodes.remove_node(second, allow_graceful=False)
        (marks / "stall").unlink()

    process = start("--cluster", nodes.address, "--no-cache", "--workers", 1)
    threading.Thread(target=kill_a_busy_node, daemon=True).start()
    errors = process.communicate(timeout=150)[1]
    assert process.returncode == 0, errors
    assert project.rows() == project.rows("alone")
