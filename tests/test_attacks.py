import itertools

import pytest
import torch
from linear import EPS, L2_EPS, Wrapped, distances, problem, truly_robust

import robustbench_lite as rbl
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.oracle import Oracle
from robustbench_lite.testing import check_attack
from robustbench_lite_plugins.attacks import common, fooling, hunt, ifgsm

RADII = {"linf": EPS, "l2": L2_EPS}


def oracle_and_batch(model, x, y):
    return Oracle(Classifier(model, x), 0), rbl.Batch.of(x, y, 0)


@pytest.mark.parametrize("norm", RADII)
@pytest.mark.parametrize("attack", ["fgsm", "pgd,random_start=false", "apgd", "cascade", "apgd,loss=dlr"])
def test_two_classes_give_the_closed_form(attack, norm):
    model, x, y = problem(classes=2)
    eps = 2 * RADII[norm]
    result = rbl.evaluate(model, (x, y), norm=norm, eps=eps, attack=attack)
    assert torch.equal(result.robust, truly_robust(model, x, y, eps, norm))


@pytest.mark.parametrize("norm", RADII)
@pytest.mark.parametrize("classes", [3, 10, 1000])
def test_cascade_finds_every_error_among_many_classes(classes, norm):
    model, x, y = problem(classes)
    eps = distances(model, x, y, norm).quantile(0.55).item()
    result = rbl.evaluate(model, (x, y), norm=norm, eps=eps)
    assert torch.equal(result.robust, truly_robust(model, x, y, eps, norm))
    assert result.cost.backwards < 150 * len(x)


def test_fgsm_keeps_its_direction_where_cross_entropy_saturates():
    model, x, y = problem()
    confident = Wrapped(model, lambda m, x: m(x) * 15)
    x64 = x.double().requires_grad_()
    logits = 15 * (x64.flatten(1) @ model[1].weight.double().T + model[1].bias)
    wrong = logits.scatter(1, y[:, None], -torch.inf).logsumexp(1) - logits.gather(1, y[:, None])[:, 0]
    expected = x + 0.2 * torch.autograd.grad(wrong.sum(), x64)[0].sign().float()
    assert (confident(x).softmax(1).amax(1) == 1).any()
    result = rbl.evaluate(confident, (x, y), eps=0.2, attack="fgsm")
    assert result.robust_accuracy == 0
    assert (result.adversarial != expected).float().mean() < 1e-3


@pytest.mark.parametrize(("eps", "steps"), [(1 / 255, 2), (8 / 255, 10), (16 / 255, 20), (32 / 255, 36), (0.3, 81)])
def test_ifgsm_iterations(eps, steps):
    assert ifgsm.iterations(eps) == steps


def test_a_shared_ifgsm_sweep_equals_the_plain_loop():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 32), torch.nn.Tanh(), torch.nn.Linear(32, 10))
    _, x, y = problem()
    threats = [rbl.Threat("linf", eps) for eps in (0.5 / 255, 2 / 255, 0.03, 0.1)]
    for threat, found in zip(threats, ifgsm.ifgsm(*oracle_and_batch(model, x, y), threats), strict=True):
        plain = x
        for _ in range(ifgsm.iterations(threat.eps)):
            plain = plain.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(model(plain), y), plain)
            plain = (plain + gradient.sign() / 255).clamp(x - threat.eps, x + threat.eps)
        assert ((found - plain).abs() > 1e-5).float().mean() < 1e-3


@pytest.mark.parametrize("attack", ["fgsm", "ifgsm", "genetic", "eot,degrees=0,scale=0,shift=0"])
def test_targeted_attacks_reach_their_target(attack):
    model, x, y = problem(count=16)
    result = rbl.evaluate(model, (x, y), eps=0.2, attack=attack, target=3)
    assert (model(result.adversarial).argmax(1) == 3).all()


def test_least_likely_reaches_the_least_likely_class():
    model, x, y = problem()
    result = rbl.evaluate(model, (x, y), eps=0.2, attack="least-likely")
    assert torch.equal(model(result.adversarial).argmax(1), model(x).argmin(1))


@pytest.mark.parametrize("attack", ["lbfgs", "adam"])
def test_minimum_distortion_is_close_to_the_distance_to_the_boundary(attack):
    model, x, y = problem(classes=2)
    result = rbl.evaluate(model, (x, y), norm="l2", eps=5, attack=attack)
    ratios = (result.adversarial - x).flatten(1).norm(dim=1) / distances(model, x, y, "l2")
    assert ratios.min() >= 1
    assert ratios.median() < 1.1


def test_l1_attack_is_close_to_the_greedy_optimum():
    model, x, y = problem(classes=2)
    slope = (model[1].weight[y] - model[1].weight[1 - y]).detach()
    order = slope.abs().argsort(1, descending=True)
    room = torch.where(slope > 0, x.flatten(1), 1 - x.flatten(1)).gather(1, order)
    spent = (2 - (room.cumsum(1) - room)).clamp(min=0).minimum(room)
    breakable = (spent * slope.abs().gather(1, order)).sum(1) > model(x).diff(dim=1).abs()[:, 0]
    broken = ~rbl.evaluate(model, (x, y), norm="l1", eps=2, attack="adam").robust
    assert not (broken & ~breakable).any()
    assert 0.8 * breakable.sum() <= broken.sum() < len(x)


def test_one_pixel_agrees_with_exhaustive_search():
    model, x, y = problem(classes=2, shape=(1, 6, 6))
    trials = [x.flatten(1).index_fill(1, torch.tensor(p), v).view_as(x) for p in range(36) for v in (0.0, 1.0)]
    robust = torch.stack([model(trial).argmax(1) == y for trial in trials]).all(0)
    assert 0 < robust.sum() < len(x)
    assert torch.equal(rbl.evaluate(model, (x, y), norm="l0", eps=1, attack="one-pixel").robust, robust)


def test_jsma_saturates_the_pixels_that_the_weights_favour():
    model, x, y = problem(classes=2, shape=(1, 8, 8))
    result = rbl.evaluate(model, (x, y), norm="l0", eps=20, attack="jsma")
    changed = (result.adversarial != x).flatten(1)
    assert result.robust_accuracy == 0
    assert (result.adversarial.flatten(1)[changed] == 1).all()
    assert ((model[1].weight[1 - y] - model[1].weight[y])[changed] > 0).all()


@pytest.mark.parametrize(("attack", "norm"), [("square", "linf"), ("square", "l2"), ("genetic", "linf")])
def test_black_box_search_comes_close_to_the_closed_form_within_its_budget(attack, norm):
    model, x, y = problem(classes=2, count=32, shape=(1, 8, 8))
    reach = distances(model, x, y, norm)
    eps = reach.median().item()
    result = rbl.evaluate(model, (x, y), norm=norm, eps=eps, attack=attack, queries=1000)
    assert not result.robust[reach < 0.6 * eps].any()
    assert result.robust[reach > 1.001 * eps].all()


def test_the_random_control_moves_every_pixel_and_breaks_less_than_fgsm():
    model, x, y = problem()
    control, fgsm = (rbl.evaluate(model, (x, y), eps=0.05, attack=name) for name in ("random-sign", "fgsm"))
    assert 1 > control.robust_accuracy > fgsm.robust_accuracy + 0.3
    assert torch.allclose((control.adversarial - x)[~control.robust].abs(), torch.tensor(0.05))


def test_a_substitute_trained_from_labels_beats_the_random_control():
    model, x, y = problem(classes=2, count=264, shape=(1, 4, 4))
    settings = {"eps": 0.1, "training": (x[64:], y[64:])}
    copied, control = (
        rbl.evaluate(model, (x[:64], y[:64]), attack=a, **settings) for a in ("substitute", "random-sign")
    )
    assert (
        copied.robust_accuracy
        <= truly_robust(model, x[:64], y[:64], 0.1).float().mean() + 0.08
        < control.robust_accuracy
    )


@pytest.mark.parametrize("fit", [common.fit_adam, common.fit_clipped])
def test_a_targeted_common_perturbation_is_the_sign_of_the_weights(fit):
    model, x, y = problem(classes=2, count=200)
    oracle, _ = oracle_and_batch(model, x, y)
    found = fit(oracle, rbl.Arrays(x, y), rbl.Threat("linf", 0.02, target=1), 0, epochs=10)
    assert torch.equal(found.flatten(), 0.02 * model[1].weight.diff(dim=0)[0].sign())


@pytest.mark.parametrize("make", [fooling.ascent, fooling.direct, fooling.cppn])
def test_fooling_images_are_confident_and_owe_nothing_to_the_real_image(make):
    model, x, y = problem(count=8)
    oracle, batch = oracle_and_batch(model, x, y)
    images = make(oracle, batch, rbl.Threat("linf", 1))
    assert model(images).softmax(1).gather(1, y[:, None]).min() > 0.99
    assert torch.equal(images, make(oracle, rbl.Batch(1 - x, y, batch.keys), rbl.Threat("linf", 1)))


def test_eot_errors_survive_the_jitter_that_destroys_those_of_pgd():
    mnist = rbl.load_dataset("mnist")
    data = mnist.images(0, 40, rbl.View()), mnist.labels[:40]
    settings = {"eps": 0.2, "defense": "jitter", "knowledge": "oblivious"}
    eot, pgd = (rbl.evaluate("cnn", data, attack=name, **settings) for name in ("eot,steps=10", "pgd"))
    assert eot.robust_accuracy < pgd.robust_accuracy - 0.3


@pytest.mark.parametrize(
    ("attack", "norm", "eps"),
    [("pgd", "l2", 1), ("apgd", "linf", 0.1), ("square", "linf", 0.1), ("genetic", "l2", 2), ("jsma", "l0", 10)],
)
def test_built_in_attacks_conform(attack, norm, eps):
    check_attack(attack, norm, eps, **({"queries": 200} if attack in ("square", "genetic") else {}))


@pytest.mark.parametrize("attack", ["foolbox,method=LinfPGD", "torchattacks,method=PGD,steps=20", "autoattack"])
def test_bridges_give_the_closed_form(attack):
    pytest.importorskip({"autoattack": "pyautoattack"}.get(attack, attack.partition(",")[0]))
    model, x, y = problem(classes=2, count=16)
    result = rbl.evaluate(model, (x, y), eps=0.008, attack=attack)
    assert torch.equal(result.robust, truly_robust(model, x, y, 0.008))


@pytest.mark.parametrize("attack", ["cascade", "pgd", "apgd", "square,queries=300"])
def test_an_accelerators_schedule_gives_the_same_verdicts_with_fewer_waits(attack, monkeypatch):
    model, x, y = problem()
    waits, nonzero = [], torch.Tensor.nonzero
    monkeypatch.setattr(torch.Tensor, "nonzero", lambda tensor: waits.append(1) or nonzero(tensor))
    eager, eager_waits = rbl.evaluate(model, (x, y), eps=EPS, attack=attack), len(waits)
    monkeypatch.setitem(hunt._PATIENCE, "cpu", 5)
    assert torch.equal(rbl.evaluate(model, (x, y), eps=EPS, attack=attack).robust, eager.robust)
    assert len(waits) - eager_waits < eager_waits / 2


def test_a_common_perturbation_can_recover_a_pixel_that_clipping_has_silenced():
    model, x, y = problem(classes=2, count=8)
    oracle, _ = oracle_and_batch(model, x, y)
    black, threat = itertools.repeat((torch.zeros_like(x), y)), rbl.Threat("linf", 0.1)
    start = torch.full_like(x[0], -0.1)
    found = common._descend(oracle, threat, black, lambda logits, _: logits[:, 0], [0.05] * 10, start, True)
    assert torch.equal(found.flatten() > 0, model[1].weight[0] < 0)
