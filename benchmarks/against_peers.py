"""Each attack through `rbl.evaluate`, beside other libraries on the same model and images, in one process.

Every side's time includes classifying the clean and the attacked images, which a figure needs.
Usage: python benchmarks/against_peers.py [CASE ...]
"""

import statistics
from functools import cache, partial

import peers
import torch
from common import SHARED, chosen, examples, predict, record, timed, with_peak_memory
from torch import nn

import robustbench_lite as rbl
from robustbench_lite_plugins.attacks.ifgsm import iterations


@cache
def mnist(name, count):
    return rbl.load_model(name), *examples("mnist", count)


def mlp(classes, count):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, classes)).eval()
    x, _ = examples("mnist", count)
    return model, x, predict(model, x)


def pretrained(name, count):
    model = rbl.load_model(name)
    return model, *examples({"name": "folder", "path": str(SHARED / "data/nips2017-100")}, count, model.view)


def case(load, rivals, **settings):
    return load, settings, rivals


def bim(eps, **settings):
    return peers.torchattacks("BIM", eps=eps, alpha=1 / 255, steps=iterations(eps), **settings)


robust, plain = partial(mnist, "cnn-pgd"), partial(mnist, "cnn")
CASES = {
    "pgd-40, cnn, 500": case(partial(plain, 500), peers.pgd(0.05, 40), attack="pgd", eps=0.05),
    "pgd-40, cnn-pgd, 500": case(partial(robust, 500), peers.pgd(0.3, 40), attack="pgd", eps=0.3),
    "apgd, cnn-pgd, 250": case(
        partial(robust, 250),
        {
            "torchattacks": peers.torchattacks("APGD", eps=0.3, steps=100),
            "pyautoattack": peers.autoattack("apgd-ce", 0.3),
        },
        attack="apgd",
        eps=0.3,
    ),
    "square, cnn-pgd, 100": case(
        partial(robust, 100),
        {
            "torchattacks": peers.torchattacks("Square", eps=0.3, n_queries=500, resc_schedule=True),
            "pyautoattack": peers.autoattack("square", 0.3, 500),
        },
        attack="square,queries=500",
        eps=0.3,
    ),
    "fgm, cnn, 2000": case(
        partial(plain, 2000),
        {"Foolbox": peers.foolbox("FGM", 2), "ART": peers.art("FastGradientMethod", eps=2.0, norm=2)},
        attack="fgm",
        norm="l2",
        eps=2,
    ),
    "ifgsm, cnn, 250": case(
        partial(plain, 250),
        {
            "torchattacks": bim(0.1),
            "Foolbox": peers.foolbox("LinfBasicIterativeAttack", 0.1, abs_stepsize=1 / 255, steps=30),
        },
        attack="ifgsm",
        eps=0.1,
    ),
    "least-likely, cnn, 250": case(
        partial(plain, 250),
        {"torchattacks": bim(0.2, prepare=lambda attack: attack.set_mode_targeted_least_likely(quiet=True))},
        attack="least-likely",
        eps=0.2,
    ),
    "adam, cnn, 64": case(
        partial(plain, 64),
        {
            "Foolbox": peers.foolbox(
                "L2CarliniWagnerAttack", None, binary_search_steps=3, steps=100, stepsize=0.2, initial_const=1
            )
        },
        attack="adam",
        norm="l2",
        eps=2,
    ),
    "jsma, cnn, 20": case(
        partial(plain, 20),
        {"ART": peers.art("SaliencyMapMethod", target=8, theta=1.0, gamma=112 / 784, verbose=False)},
        attack="jsma",
        norm="l0",
        eps=112,
        target=8,
    ),
    "one-pixel, cnn, 20": case(
        partial(plain, 20),
        {"torchattacks": peers.torchattacks("OnePixel", pixels=5, steps=24, popsize=40)},
        attack="one-pixel,queries=1000",
        norm="l0",
        eps=5,
    ),
    "genetic, cnn, 20": case(
        partial(plain, 20),
        {"Foolbox": peers.foolbox("GenAttack", 0.3, target=8, steps=100, population=10)},
        attack="genetic,queries=1000",
        eps=0.3,
        target=8,
    ),
}
SIZES = {
    **{
        f"mlp-{classes}, {count}": (partial(mlp, classes, count), 0.002)
        for classes, count in [(2, 1), (10, 64), (10, 10_000), (1000, 64), (1000, 10_000)]
    },
    **{f"cnn, {count}": (partial(plain, count), 0.1) for count in (1, 64, 2000)},
    **{f"resnet18, {count}": (partial(pretrained, "timm:resnet18.a1_in1k", count), 0.1 / 255) for count in (1, 16)},
    "vit, 2": (partial(pretrained, "hf:google/vit-base-patch16-224", 2), 0.1 / 255),
}
for size, (load, eps) in SIZES.items():
    CASES[f"fgsm, {size}"] = case(load, peers.fgsm(eps), attack="fgsm", eps=eps)
    CASES[f"pgd-10, {size}"] = case(load, peers.pgd(eps, 10), attack="pgd,steps=10", eps=eps)


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        output = self.model(x)
        return getattr(output, "logits", output)


def steady(work):
    """The outcome, seconds and megabytes. Short runs are repeated, and the median taken."""
    outcome, seconds, megabytes = with_peak_memory(work)
    if seconds < 1:
        seconds = statistics.median(timed(work)[1] for _ in range(5 if seconds < 0.2 else 3))
    return outcome, seconds, megabytes


def measure(load, settings, rivals):
    model, x, y = load()
    model, threat = Logits(model).eval(), rbl.Threat(settings.get("norm", "linf"), settings["eps"])

    def survivors(attack):
        found, batch = attack(model, x, y), peers.batch_size(x)
        outside = threat.size(found - x) > threat.eps * 1.001 + 1e-6
        return int(((predict(model, x, batch) == y) & ((predict(model, found, batch) == y) | outside)).sum())

    left, seconds, megabytes = steady(lambda: int(rbl.evaluate(model, (x, y), **settings).robust.sum()))
    theirs = {name: steady(partial(survivors, attack)) for name, attack in rivals.items()}
    fastest = min(theirs, key=lambda name: theirs[name][1])
    return {
        "seconds": seconds,
        "megabytes": megabytes,
        "survivors": left,
        "peer": fastest,
        "peer_seconds": theirs[fastest][1],
        "peer_megabytes": theirs[fastest][2],
        "peer_survivors": theirs[fastest][0],
        "fewest_peer_survivors": min(outcome for outcome, *_ in theirs.values()),
        "times_faster": theirs[fastest][1] / seconds,
    }


if __name__ == "__main__":
    for name, parts in chosen(CASES).items():
        record("peers", name, measure(*parts))
