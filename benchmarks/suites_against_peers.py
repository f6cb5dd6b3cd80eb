"""The suites' shared work, beside the best loop over another library. The cache is off, and loading is timed too.

Usage: python benchmarks/suites_against_peers.py [CASE ...]
"""

import random
import tempfile
from pathlib import Path

import peers
import torch
import yaml
from art.attacks.evasion import UniversalPerturbation
from common import ROOT, SHARED, chosen, examples, predict, record, timed

import robustbench_lite as rbl
from robustbench_lite.suite.numbers import read_number
from robustbench_lite_plugins.attacks.ifgsm import iterations

IMAGENET = SHARED / "data/imagenet-val-300"


def run_part(suite, attacks, entries, **options):
    """Some of a shipped suite's tests and entries. Returns the suite, our accuracies, and the seconds."""
    content = yaml.safe_load((ROOT / "suites" / f"{suite}.yaml").read_text())
    content |= {
        "tests": [test for test in content["tests"] if test["attack"] in attacks],
        "entries": content["entries"][:entries],
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "suite.yaml")).write_text(yaml.safe_dump(content))
        table, seconds = timed(lambda: rbl.run_suite(path, cache=False, workers=0, **options))
    return content, table, seconds


def numbers(values):
    return [read_number(str(value)) for value in values]


def fgsm_sweep(count=4000):
    suite, table, seconds = run_part("mnist", ["fgsm"], 1, limit=count)
    model, (x, y) = rbl.load_model("cnn"), examples("mnist", count)

    def sweep(library):
        clean = predict(model, x) == y
        attacked = (peers.fgsm(eps)[library](model, x, y) for eps in suite["tests"][0]["eps"][1:])
        return [(clean & (predict(model, images) == y)).double().mean().item() for images in attacked]

    theirs = {library: timed(lambda library=library: sweep(library)) for library in peers.fgsm(0.1)}
    # Two examples' worth of slack, for floating-point ties.
    for library, (accuracies, _) in theirs.items():
        assert (table.accuracy[1:] <= torch.tensor(accuracies).numpy() + 2 / count).all(), f"weaker than {library}"
    fastest = min(theirs, key=lambda library: theirs[library][1])
    return row(count, seconds, table.accuracy[1:].mean(), fastest, theirs[fastest][1], sum(theirs[fastest][0]) / 8)


def rounding(suite, model_name, dataset, count, **options):
    """The loop makes each example once for all intervals, and takes one gradient for every FGSM eps."""
    content, table, seconds = run_part(suite, ["fgsm", "ifgsm"], 2, limit=count, **options)
    intervals, radii = (
        numbers([0, *content["entries"][1]["defense"]["interval"]]),
        numbers(content["tests"][0]["eps"])[1:],
    )

    def loop():
        model = rbl.load_model(model_name)
        x, y = examples(dataset, count, getattr(model, "view", None))

        def right(images):
            rounded = ((images / step + 0.5).floor() * step if step else images for step in intervals)
            return torch.stack([predict(model, images, peers.batch_size(x)) == y for images in rounded])

        clean, sign = right(x), (peers.torchattacks("FGSM", eps=1e-3)(model, x, y) - x).sign()
        attacked = [(x + eps * sign).clamp(0, 1) for eps in radii]
        attacked += [
            peers.torchattacks("BIM", eps=eps, alpha=1 / 255, steps=iterations(eps))(model, x, y) for eps in radii
        ]
        return torch.stack([clean & right(images) for images in attacked]).double().mean().item()

    accuracy, peer_seconds = timed(loop)
    return row(count, seconds, table.accuracy[table.eps > 0].mean(), "torchattacks", peer_seconds, accuracy)


def common_perturbation(count=2000, training=300):
    """Ours is cut short, since it need only reach the other's strength."""
    model, (x, y) = rbl.load_model("cnn"), examples("mnist", count)
    known = examples("mnist", 60_000, split="train")
    result, seconds = timed(lambda: rbl.evaluate(model, (x, y), eps=0.25, attack="common,epochs=0.2", training=known))

    def universal():
        random.seed(0)  # the order of its images moves ART's figure by several points
        settings = {"attacker": "fgsm", "attacker_params": {"eps": 0.1}, "delta": 0.01, "max_iter": 5, "verbose": False}
        attack = UniversalPerturbation(peers.art_classifier(model, x), eps=0.25, **settings)
        attack.generate(known[0][:training].numpy())
        moved = (x + torch.tensor(attack.noise).float()).clamp(0, 1)
        return ((predict(model, x) == y) & (predict(model, moved) == y)).double().mean().item()

    accuracy, peer_seconds = timed(universal)
    assert result.robust_accuracy <= accuracy, "weaker than ART"
    return row(count, seconds, result.robust_accuracy, "ART", peer_seconds, accuracy)


def row(count, seconds, accuracy, peer, peer_seconds, peer_accuracy):
    ours = {"examples": count, "seconds": seconds, "mean_accuracy": float(accuracy)}
    return ours | {
        "peer": peer,
        "peer_seconds": peer_seconds,
        "peer_mean_accuracy": peer_accuracy,
        "times_faster": peer_seconds / seconds,
    }


CASES = {
    "fgsm-sweep": fgsm_sweep,
    "mnist-rounding": lambda: rounding("mnist-rounding", "cnn", "mnist", 250),
    "imagenet-rounding": lambda: rounding(
        "imagenet-rounding", "inception-v3", {"name": "imagenet", "path": str(IMAGENET)}, 8, data=IMAGENET
    ),
    "common-perturbation": common_perturbation,
}

if __name__ == "__main__":
    for name, measure in chosen(CASES).items():
        record("suites", name, measure())
