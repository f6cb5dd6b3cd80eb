"""The commands' own time and memory, how they grow, and the harness's share of an evaluation.

Usage: python benchmarks/overheads.py [CASE ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import ROOT, SHARED, chosen, examples, record, timed, with_peak_memory
from PIL import Image

import robustbench_lite as rbl
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.results.archive import current_runs, publish
from robustbench_lite.results.run import Run


def command(*words):
    run = [sys.executable, "-m", "robustbench_lite", *map(str, words)]
    _, seconds, megabytes = with_peak_memory(lambda: subprocess.run(run, check=True, stdout=subprocess.DEVNULL))
    return {"seconds": seconds, "megabytes": megabytes}


def fgsm_suite():
    Path("fgsm.yaml").write_text(
        (ROOT / "suites/mnist.yaml").read_text().partition("  - attack: cascade")[0].replace("  - model: cnn-pgd\n", "")
    )
    return command("evaluate", "fgsm.yaml", "--out", "fgsm")


def image_folder(count):
    """Distinct 64-pixel files, through a small model, so that reading and bookkeeping are what is measured."""
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    for index in range(count):
        (folder := Path(f"images-{count}/{index % 10}")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(pixels, index)).save(folder / f"{index}.jpg")
    Path("net.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Flatten(), nn.Linear(12288, 10))\n"
    )
    Path("folder.yaml").write_text(
        "name: f\ndataset: folder\nentries: {model: 'net.py:build'}\ntests: {attack: fgsm, eps: 0.01}\n"
    )
    return command("evaluate", "folder.yaml", "--data", f"images-{count}", "--out", "folder", "--no-cache")


def report_of(count):
    """The shipped MNIST run with its entries repeated, and their verdicts shuffled."""
    (run,) = current_runs(Path("leaderboard/mnist"))
    entries, cells, clean, predictions, arrays = [], [], [], [], dict(run.arrays)
    arrays = {name: arrays[name] for name in ("labels", "names")}
    for index in range(count):
        source = index % len(run.entries)
        entries.append(run.entries[source].model_copy(update={"label": f"entry {index}"}))
        clean.append(run.clean_predictions(source))
        for cell in run.cells_of[source]:
            arrays |= {
                k.replace(f"/{cell}/", f"/{len(cells)}/"): v
                for k, v in run.arrays.items()
                if k.startswith(f"gallery/{cell}/")
            }
            cells.append(run.cells[cell].model_copy(update={"entry": index}))
            predictions.append(
                np.concatenate([np.roll(run.predictions(cell)[:index], 1), run.predictions(cell)[index:]])
            )
    arrays |= {"clean": np.concatenate(clean), "predictions": np.concatenate(predictions)}
    large = Run(run.manifest.model_copy(update={"entries": entries, "cells": cells}), arrays)
    publish(large, large.to_files(), {}, Path("large"))
    return command("report", "large")


def harness_share(name, dataset, count, **settings):
    """The share of `rbl.evaluate` that is spent outside the model's forward and backward passes."""
    model, inside = rbl.load_model(name), [0.0]
    data = examples(dataset, count, getattr(model, "view", None))

    def clocked(function):
        def call(*args, **kwargs):
            start = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                inside[0] += time.perf_counter() - start

        return call

    forward, backward = Classifier.forward, torch.autograd.grad
    rbl.evaluate(model, (data[0][:4], data[1][:4]), **settings)
    Classifier.forward, torch.autograd.grad = clocked(forward), clocked(backward)
    _, seconds = timed(lambda: rbl.evaluate(model, data, **settings))
    Classifier.forward, torch.autograd.grad = forward, backward
    return {"seconds": seconds, "harness_share": 1 - inside[0] / seconds}


NIPS = {"name": "folder", "path": str(SHARED / "data/nips2017-100")}
CASES = {
    "--help": lambda: command("--help"),
    "list": lambda: command("list"),
    "check mnist": lambda: command("check", "mnist"),
    "evaluate mnist, FGSM only": fgsm_suite,
    "evaluate mnist": lambda: command("evaluate", "mnist", "--no-cache"),
    "evaluate mnist, again": lambda: command("evaluate", "mnist"),
    "compare": lambda: command("compare", "cnn", "cnn-pgd", "--dir", Path("leaderboard/mnist")),
    "report, 500 entries": lambda: report_of(500),
    **{f"evaluate, {count} files": lambda count=count: image_folder(count) for count in (500, 5000, 50_000)},
    "fgsm, cnn, 10000": lambda: harness_share("cnn", "mnist", 10_000, attack="fgsm", eps=0.1),
    "cascade, cnn, 64": lambda: harness_share("cnn", "mnist", 64, eps=0.1),
    "cascade, cnn-pgd, 500": lambda: harness_share("cnn-pgd", "mnist", 500, eps=0.3),
    "cascade, resnet18, 16": lambda: harness_share("timm:resnet18.a1_in1k", NIPS, 16, eps=0.5 / 255),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["RBL_CACHE"] = f"{scratch}/cache"
        for name, measure in chosen(CASES).items():
            record("overheads", name, measure())
