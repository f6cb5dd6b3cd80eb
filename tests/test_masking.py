"""Tricks that add no robustness must not change the figure."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from linear import EPS, Wrapped, problem, truly_robust
from sklearn.linear_model import LogisticRegression

import robustbench_lite as rbl
from robustbench_lite.contract.flags import name_of
from robustbench_lite.results.symptoms import Trial, symptoms

TRICKS = {
    "softmax": (lambda m, x: m(x).softmax(1), "squashed-output"),
    "saturated softmax": (lambda m, x: (1000 * m(x)).softmax(1), "squashed-output"),
    "huge logits": (lambda m, x: 1e6 * m(x), "squashed-output"),
    "one-hot": (lambda m, x: torch.nn.functional.one_hot(m(x).argmax(1), 10).float(), "squashed-output"),
    "detach": (lambda m, x: m(x.detach()), "masked-gradients"),
    "no_grad": (lambda m, x: torch.no_grad()(m)(x), "masked-gradients"),
    "fine rounding": (lambda m, x: m((x * 65535).round() / 65535), "masked-gradients"),
    "NumPy input": (lambda m, x: m(torch.from_numpy(x.detach().cpu().numpy().copy()).to(x)), "masked-gradients"),
    "ripple": (lambda m, x: m(x + 1e-5 * torch.sin(1e6 * x)), "masked-gradients"),
    "ripple in the logits": (
        lambda m, x: m(x) + 1e-4 * torch.sin(1e6 * x.flatten(1)[:, :190].view(-1, 10, 19).sum(2)),
        "masked-gradients",
    ),
    "noise": (lambda m, x: m(x + 1e-4 * torch.randn_like(x)), "random"),
    "out of reach": (lambda m, x: ThreadPoolExecutor(1).submit(lambda: m(x).detach()).result(), "no-gradients"),
}


def names(result):
    return [name_of(flag) for flag in result.flags]


@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_is_flagged_and_changes_nothing(trick):
    model, x, y = problem()
    function, flag = TRICKS[trick]
    result = rbl.evaluate(Wrapped(model, function), (x, y), eps=EPS)
    assert torch.equal(result.robust, truly_robust(model, x, y))
    assert flag in names(result)


def test_a_plain_model_has_no_flags():
    model, x, y = problem()
    assert rbl.evaluate(model, (x, y), eps=EPS).flags == []


def test_a_gradient_attack_hands_over_where_there_are_no_gradients():
    model, x, y = problem()
    result = rbl.evaluate(Wrapped(model, TRICKS["out of reach"][0]), (x, y), eps=EPS, attack="fgsm")
    assert torch.equal(result.robust, truly_robust(model, x, y))
    assert "stand-in" in names(result)


def test_retries_cannot_harvest_a_random_models_errors():
    model, x, y = problem()
    noisy = Wrapped(model, lambda m, x: m(x) + torch.randn(len(x), 10).to(x))
    result = rbl.evaluate(noisy, (x, y), eps=1e-6, attack=["pgd,steps=3", "square,queries=20", "fgsm"])
    assert 0.4 < result.robust_accuracy == result.clean_accuracy < 1


def test_errors_on_a_very_random_model_hold_on_fresh_draws():
    model, x, y = problem(classes=2, count=100)
    noisy = Wrapped(model, lambda m, x: m(x) + 4 * torch.randn(len(x), 2).to(x))
    found = rbl.evaluate(noisy, (x, y), eps=0.05).robust_accuracy
    assert found <= rbl.evaluate(noisy, (x, y), eps=0.05, attack="fgsm").robust_accuracy


def test_a_scikit_learn_estimator_gives_the_closed_form():
    model, x, y = problem(classes=3, shape=(1, 6, 6))
    estimator = LogisticRegression().fit(x.flatten(1), y)
    estimator.coef_, estimator.intercept_ = (p.detach().numpy() for p in model[1].parameters())
    for given, images in ((estimator, x), (estimator.predict, x.flatten(1).numpy())):
        assert torch.equal(rbl.evaluate(given, (images, y), eps=0.03).robust, truly_robust(model, x, y, 0.03))


def test_labels_alone_are_enough_to_find_most_errors():
    model, x, y = problem(classes=2, count=32, shape=(1, 6, 6))
    weight, bias = (p.detach().numpy() for p in model[1].parameters())

    def predict(images):
        return (images.astype(np.float64).reshape(len(images), -1) @ weight.T + bias).argmax(1)

    result = rbl.evaluate(predict, (x, y), eps=0.04)
    assert (result.robust != truly_robust(model, x, y, 0.04)).sum() <= 1
    assert "labels-only" in names(result)


def test_under_rounding_the_cascade_matches_the_exact_answer():
    model, _, _ = problem(classes=10, shape=(1, 12, 12))
    x = torch.rand(64, 1, 12, 12, generator=torch.Generator().manual_seed(1))
    low, middle, high = ((x + shift + 0.5).floor().flatten(1) for shift in (-0.02, 0, 0.02))
    y = model(middle).argmax(1)
    slopes = model[1].weight[y][:, None] - model[1].weight
    worst = (slopes * low[:, None]).minimum(slopes * high[:, None]).sum(2) + model[1].bias[y, None] - model[1].bias
    robust = (worst >= 0).all(1)
    assert 0 < robust.sum() < len(x)
    assert torch.equal(rbl.evaluate(model, (x, y), eps=0.02, defense="round").robust, robust)


def test_the_classic_symptoms_are_flagged():
    everyone, half = np.ones(100, bool), np.arange(100) < 50

    def flags(*trials, clean=everyone):
        return [name_of(flag) for flag in symptoms(clean, 10, trials)[0]]

    weak = Trial("pgd", 0.2, everyone, one_step=False, white_box=True)
    assert flags(weak, Trial("fgsm", 0.2, half, True, True)) == ["one-step-wins"]
    assert flags(weak, Trial("square", 0.2, half, False, False)) == ["black-box-wins"]
    assert flags(weak, Trial("pgd", 0.1, half, False, True)) == ["rises-with-eps"]
    assert flags(Trial("eot", 0.2, everyone, False, True, indirect=True), Trial("fgsm", 0.2, half, True, True)) == []
    assert flags(weak, clean=half) == ["label-leaking"]
    assert flags(Trial("pgd", 0.2, half, False, True), Trial("fgsm", 0.2, everyone, True, True)) == []


@pytest.mark.parametrize(
    ("name", "count", "autoattack"),
    [
        ("mnist-certified", 1000, 953),
        ("cifar10-resnet2b", 1000, 550),
        ("cifar10-certified-l2", 1000, 386),
        ("mnist-lenet-pgd", 500, 436),
    ],
)
def test_the_cascade_is_as_strong_as_autoattack(shared, name, count, autoattack):
    sys.path.append(str(shared / "reference"))
    import reference

    _, dataset, norm, eps = reference.MODELS[name]
    x, y = reference.load_test_set(dataset)
    result = rbl.evaluate(reference.load_model(name), (x[:count], y[:count]), norm=norm, eps=eps)
    assert result.robust.sum() <= autoattack + 1


def test_the_cascade_crosses_the_plateaus_of_an_linf_trained_model_in_l2():
    examples = rbl.load_dataset("mnist")
    data = examples.images(0, 100, rbl.View()), examples.labels[:100]
    # Standard AutoAttack leaves 5 of these, and a race that trusts a flat margin leaves 9.
    assert rbl.evaluate("cnn-pgd", data, norm="l2", eps=2).robust.sum() <= 5
