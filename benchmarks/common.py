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
from robustbench_lite.engine.devices import describe, has_fast_bfloat16

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
RESULTS = ROOT / "benchmarks" / "results"
CPU = torch.device("cpu")
DEVICE = torch.device("cuda") if torch.cuda.is_available() else CPU
sys.path.append(str(SHARED / "reference"))


def timed(work):
    start = time.perf_counter()
    outcome = work()
    torch.get_device_module(DEVICE).synchronize()
    return outcome, time.perf_counter() - start


def record(table, case, row, device=CPU):
    """Replace one row of benchmarks/results/TABLE.json. A GPU, and a processor with bfloat16, have their own files."""
    kind = f"-{device.type}" if device != CPU else "-bfloat16" * has_fast_bfloat16(CPU)
    path = RESULTS / f"{table}{kind}.json"
    rows = json.loads(path.read_text()) if path.exists() else {}
    vectors = torch.backends.cpu.get_cpu_capability() + " with bfloat16" * has_fast_bfloat16(CPU)
    processor = f"{platform.machine()} {vectors}, {torch.get_num_threads()} threads"
    rows[case] = {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}
    rows[case]["machine"] = f"{processor if device == CPU else describe(device)}, torch {torch.__version__}"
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
