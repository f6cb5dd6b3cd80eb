"""The built-in attacks."""

from typing import Any

import robustbench_lite as rbl

ALL_NORMS = ("linf", "l2", "l1", "l0")


def _attack(name: str, code: str, summary: str, **traits: Any) -> rbl.Attack:
    if "fit" in traits:
        traits["fit"] = f"{__name__}.{traits['fit']}"
    return rbl.Attack(name, f"{__name__}.{code}", summary, self_contained="needs" not in traits, **traits)


def _white_box(name: str, code: str, summary: str, **traits: Any) -> rbl.Attack:
    return _attack(name, code, summary, **{"without_gradients": "cascade", **traits})


@rbl.hookimpl
def register_plugins() -> list[rbl.Attack]:
    linf, l2, l0 = ("linf",), ("l2",), ("l0",)
    return [
        _attack(
            "cascade",
            "cascade:cascade",
            "The default: a race of attacks that sees through masked gradients",
            search=True,
            strong=True,
            passes=120,
        ),
        _white_box("fgsm", "fgsm:fgsm", "One step along the gradient's sign", sweep=True, targeted=True, passes=1),
        _white_box(
            "fgm", "fgsm:fgsm", "One step along the gradient, in L2", norms=l2, sweep=True, targeted=True, passes=1
        ),
        _white_box(
            "ifgsm", "ifgsm:ifgsm", "Iterative FGSM in steps of 1/255", norms=linf, sweep=True, targeted=True, passes=15
        ),
        _white_box(
            "least-likely",
            "ifgsm:least_likely",
            "Iterative FGSM towards the least likely class",
            indirect=True,
            norms=linf,
            sweep=True,
            passes=15,
        ),
        _white_box("pgd", "pgd:pgd", "Projected gradient descent", search=True, passes=40),
        _white_box("apgd", "apgd:apgd", "PGD that sets its own step size", search=True),
        _white_box(
            "lbfgs", "lbfgs:lbfgs", "The nearest error by box-constrained L-BFGS", norms=l2, minimal=True, targeted=True
        ),
        _white_box(
            "adam",
            "adam:adam",
            "Liu et al.'s penalised loss, lowered by Adam",
            norms=("l2", "l1"),
            minimal=True,
            targeted=True,
        ),
        _white_box(
            "jsma",
            "jsma:jsma",
            "Saturates the most salient pairs of pixels",
            without_gradients="one-pixel",
            norms=l0,
            minimal=True,
            targeted=True,
        ),
        _white_box(
            "eot",
            "eot:eot",
            "Errors that survive rotation, scaling and shifts",
            indirect=True,
            targeted=True,
            passes=160,
        ),
        _attack(
            "random-sign",
            "random_sign:random_sign",
            "A control: each pixel moves by ±eps at random",
            sweep=True,
            targeted=True,
            black_box=True,
            passes=1,
        ),
        _attack(
            "square", "square:square", "Random search, one window at a time", search=True, black_box=True, passes=2000
        ),
        _attack(
            "genetic",
            "genetic:genetic",
            "A genetic algorithm over pixels",
            search=True,
            targeted=True,
            black_box=True,
            passes=2000,
        ),
        _attack(
            "one-pixel",
            "one_pixel:one_pixel",
            "Differential evolution over a few pixels",
            norms=l0,
            search=True,
            targeted=True,
            black_box=True,
            passes=2000,
        ),
        _attack(
            "substitute",
            "substitute:attack",
            "FGSM on a copy trained from the model's labels",
            fit="substitute:fit",
            black_box=True,
            passes=2,
        ),
        _attack(
            "common",
            "common:add",
            "One perturbation for all images, by Adam on cross-entropy",
            indirect=True,
            fit="common:fit_adam",
            targeted=True,
            passes=2,
        ),
        _attack(
            "common-strong",
            "common:add",
            "One perturbation for all images, by a clipped margin",
            indirect=True,
            fit="common:fit_clipped",
            targeted=True,
            passes=2,
        ),
        _attack(
            "common-random",
            "common:add",
            "A control: one random-sign perturbation for all images",
            fit="common:fit_random",
            targeted=True,
            black_box=True,
            passes=2,
        ),
        _attack(
            "fool-direct",
            "fooling:direct",
            "Fooling images, evolved pixel by pixel",
            norms=linf,
            fooling=True,
            black_box=True,
            passes=3000,
        ),
        _attack(
            "fool-cppn",
            "fooling:cppn",
            "Fooling images, evolved as pattern-producing networks",
            norms=linf,
            fooling=True,
            black_box=True,
            passes=3000,
        ),
        _attack(
            "fool-ascent", "fooling:ascent", "Fooling images, by gradient ascent from noise", norms=linf, fooling=True
        ),
        _attack(
            "autoattack",
            "bridges:autoattack",
            "Standard AutoAttack (an extra)",
            search=True,
            strong=True,
            passes=12000,
            needs=("pyautoattack",),
        ),
        _attack("foolbox", "bridges:foolbox", "Any Foolbox attack (an extra)", norms=ALL_NORMS, needs=("foolbox",)),
        _attack(
            "torchattacks",
            "bridges:torchattacks",
            "Any torchattacks attack (an extra)",
            norms=ALL_NORMS,
            needs=("torchattacks",),
        ),
    ]
