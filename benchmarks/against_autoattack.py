"""`cascade` beside standard AutoAttack: the same model and images, in one process, on a GPU if there is one.

Usage: python benchmarks/against_autoattack.py [CASE ...]
"""

import statistics

import fresh_models
from common import CPU, DEVICE, SHARED, chosen, predict, record, timed
from pyautoattack import AutoAttack

import robustbench_lite as rbl

REPEATS = 3


def reference_case(name, start, count, *threat):
    def load():
        import reference

        _, dataset, norm, eps = reference.MODELS[name]
        x, y = reference.load_test_set(dataset)
        return reference.load_model(name), x[start : start + count], y[start : start + count], *(threat or (norm, eps))

    return load


def fresh_case(model, data, count, norm, eps):
    return lambda: (model(), *(tensor[:count] for tensor in data()), norm, eps)


def resnet_case(count, eps):
    def load():
        model = rbl.load_model("timm:resnet18.a1_in1k")
        examples = rbl.load_dataset({"name": "folder", "path": str(SHARED / "data/nips2017-100")})
        x = examples.images(0, count, model.view)
        return model, x, x.new_tensor(examples.labels[:count]).long(), "linf", eps

    return load


CASES = {
    "mnist-certified": reference_case("mnist-certified", 0, 1000),
    "cifar10-resnet2b": reference_case("cifar10-resnet2b", 0, 1000),
    "cifar10-certified-l2": reference_case("cifar10-certified-l2", 0, 1000),
    "mnist-lenet-pgd": reference_case("mnist-lenet-pgd", 0, 500),
    "mnist-trades": reference_case("mnist-trades", 0, 500),
    "fresh-fashion-pgd": fresh_case(fresh_models.fashion_model, lambda: fresh_models.fashion("t10k"), 120, "linf", 0.1),
    "fresh-batch-norm": fresh_case(
        fresh_models.batch_norm_model, lambda: fresh_models.cifar("test"), 200, "linf", 4 / 255
    ),
    "fresh-batch-norm-l2": fresh_case(
        fresh_models.batch_norm_model, lambda: fresh_models.cifar("test"), 120, "l2", 0.75
    ),
    "fresh-lenet-images": reference_case("mnist-lenet-pgd", 2000, 60),
    "fresh-trades-l2": reference_case("mnist-trades", 3000, 60, "l2", 1.25),
    "fresh-resnet18": resnet_case(5, 0.1 / 255),
}
if DEVICE != CPU:
    CASES["fresh-wide-resnet"] = fresh_case(
        fresh_models.wide_resnet_model, lambda: fresh_models.cifar("test"), 500, "linf", 8 / 255
    )


def autoattack(model, x, y, norm, eps):
    """Which examples survive, the seconds, and the passes. A GPU gets them all at once, which is fastest there."""
    from measure_autoattack import Counted

    counted = Counted(model).eval()
    attack = AutoAttack(counted, norm=norm.capitalize(), eps=eps, seed=0, device=DEVICE)
    batch_size = 250 if DEVICE == CPU else len(x)
    (adversarial, _), seconds = timed(lambda: attack.run_standard_evaluation(x, y, batch_size=batch_size))
    return (predict(model, x) == y) & (predict(model, adversarial) == y), seconds, counted


def measure(model, x, y, norm, eps):
    model, x, y = (part.to(DEVICE) for part in (model, x, y))

    def cascade(**settings):
        return timed(lambda: rbl.evaluate(model, (x, y), norm=norm, eps=eps, **settings))

    runs = [cascade() for _ in range(REPEATS)]
    standard, seconds = runs[0][0], statistics.median(seconds for _, seconds in runs)
    thorough, thorough_seconds = cascade(effort="thorough")
    survivors, peer_seconds, passes = autoattack(model, x, y, norm, eps)
    return {
        "norm": norm,
        "eps": eps,
        "examples": len(x),
        "clean": int(standard.clean.sum()),
        "autoattack_robust": int(survivors.sum()),
        "autoattack_seconds": peer_seconds,
        "autoattack_forwards": passes.forwards,
        "autoattack_backwards": passes.backwards,
        "robust": int(standard.robust.sum()),
        "seconds": seconds,
        "forwards": standard.cost.forwards,
        "backwards": standard.cost.backwards,
        "times_faster": peer_seconds / seconds,
        "only_autoattack_broke": int((standard.robust & ~survivors).sum()),
        "thorough_robust": int(thorough.robust.sum()),
        "thorough_seconds": thorough_seconds,
    }


if __name__ == "__main__":
    for name, load in chosen(CASES).items():
        record("autoattack", name, measure(*load()), DEVICE)
