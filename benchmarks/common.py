"""What the benchmarks share: the reference material, timing, and the files of results."""

import contextlib
import json
import platform
import sys
import threading
import time
from pathlib import Path

import psutil
import torch

import robustbench_lite as rbl
from robustbench_lite.engine.devices import has_fast_bfloat16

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
    vectors = torch.backends.cpu.get_cpu_capability() + " with bfloat16" * has_fast_bfloat16(torch.device("cpu"))
    machine = f"{platform.machine()} {vectors}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    rows[case] = {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
    rows[case]["machine"] = machine
    RESULTS.mkdir(exist_ok=True)
    path.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")
    print(case, rows[case], flush=True)


def chosen(cases):
    """The cases named on the command line, or all of them."""
    return {name: cases[name] for name in sys.argv[1:] or cases}


def with_peak_memory(work):
    """The outcome, the seconds, and the most megabytes that this process and its children held above the start."""
    process, done = psutil.Process(), threading.Event()

    def held():
        total = 0
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss  # shared libraries count once
        return total

    samples = [held()]

    def watch():
        while not done.wait(0.5):
            samples.append(held())

    threading.Thread(target=watch, daemon=True).start()
    outcome, seconds = timed(work)
    done.set()
    return outcome, seconds, round((max(*samples, held()) - samples[0]) / 1e6)


def examples(spec, count, view=None, split="test"):
    found = rbl.load_dataset(spec, split)
    return found.images(0, count, view or rbl.View()), torch.from_numpy(found.labels[:count])


@torch.no_grad()
def predict(model, images, batch=250):
    return torch.cat([model(part).argmax(1) for part in images.split(batch)])
