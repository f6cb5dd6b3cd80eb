"""What the benchmarks share: the reference material, timing, and the files of results."""

import json
import platform
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
RESULTS = ROOT / "benchmarks" / "results"
sys.path.append(str(SHARED / "reference"))


def timed(work):
    start = time.perf_counter()
    outcome = work()
    return outcome, time.perf_counter() - start


def record(table, case, row):
    """Replace one row of benchmarks/results/TABLE.json."""
    path = RESULTS / f"{table}.json"
    rows = json.loads(path.read_text()) if path.exists() else {}
    machine = f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    rows[case] = {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
    rows[case]["machine"] = machine
    RESULTS.mkdir(exist_ok=True)
    path.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")
    print(case, rows[case], flush=True)


def chosen(cases):
    """The cases named on the command line, or all of them."""
    return {name: cases[name] for name in sys.argv[1:] or cases}
