from functools import partial

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from torch import nn

import robustbench_lite as rbl
from robustbench_lite.testing import check_attack, check_defense, check_model
from robustbench_lite_plugins.defenses import blur, jitter, jpeg, photometric, rounding
from robustbench_lite_plugins.models import (
    contractive,
    convnet,
    convnet_recipes,
    descent,
    linear,
    maxout,
    maxout_recipes,
    rbf,
    svm,
    trees,
)

IMAGES = torch.rand(4, 3, 16, 16, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def mnist():
    examples = rbl.load_dataset("mnist")
    return examples.images(0, 10_000, rbl.View()), torch.from_numpy(examples.labels)


def training(mnist, count):
    torch.manual_seed(0)
    return rbl.Training(mnist[0][:count], mnist[1][:count], 0, lambda line: None)


@torch.no_grad()
def accuracy(model, x, y):
    return torch.cat([model.eval()(part).argmax(1) for part in x.split(250)]).eq(y).float().mean().item()


def test_rounding_takes_halves_up():
    values = torch.tensor([0, 0.24, 0.25, 0.5, 0.75, 1])
    assert rounding.round_pixels(nn.Identity(), interval=1)(values).tolist() == [0, 0, 0, 1, 1, 1]
    assert rounding.round_pixels(nn.Identity(), interval=0.5)(values).tolist() == [0, 0, 0.5, 0.5, 1, 1]
    assert torch.equal(rounding.round_pixels(nn.Identity(), interval=0)(values), values)


def test_blur_matches_scipy():
    expected = gaussian_filter(IMAGES.numpy(), (0, 0, 1, 1), mode="nearest", truncate=3)
    np.testing.assert_allclose(blur.blur(nn.Identity())(IMAGES), expected, atol=1e-6)


def test_jpeg_keeps_more_of_an_image_at_a_higher_quality():
    grey = IMAGES[:, :1]
    errors = [(jpeg.jpeg(nn.Identity(), quality=quality)(grey) - grey).abs().mean() for quality in (10, 75, 100)]
    assert errors[0] > 2 * errors[1] > 0.01 > errors[2]
    flat = torch.tensor([0.8, 0.4, 0.2]).view(1, 3, 1, 1).expand(2, 3, 16, 16)
    torch.testing.assert_close(jpeg.jpeg(nn.Identity())(flat), flat, atol=0.01, rtol=0)


def test_photometric_changes_have_their_closed_forms():
    grey = torch.tensor([0.2, 0.6]).view(1, 1, 1, 2)
    torch.testing.assert_close(photometric.brightness(nn.Flatten(0), shift=0.5)(grey), torch.tensor([0.7, 1]))
    torch.testing.assert_close(photometric.contrast(nn.Flatten(0), factor=0.5)(grey), torch.tensor([0.3, 0.5]))
    torch.manual_seed(0)
    assert photometric.noise(nn.Identity())(torch.full((9999,), 0.5)).std() == pytest.approx(0.1, abs=0.003)


def test_a_quarter_turn_of_jitter_is_rot90():
    draws = torch.tensor([1, 0.5, 0.5, 0.5]).expand(4, 4)
    torch.testing.assert_close(jitter.warp(IMAGES, draws, 90, 0, 0), IMAGES.rot90(1, (2, 3)), atol=1e-5, rtol=0)


def test_defenses_chain_in_the_order_given():
    x, y = torch.full((1, 1, 1, 1), 0.45), torch.tensor([1])

    def model(images):
        return torch.cat([1 - images, images], 1)

    chain = ["brightness,shift=0.1", "round"]
    assert rbl.evaluate(model, (x, y), eps=0, defense=chain).clean_accuracy == 1
    assert rbl.evaluate(model, (x, y), eps=0, defense=chain[::-1]).clean_accuracy == 0


@pytest.mark.parametrize("name", ["round", "blur", "jpeg", "noise", "brightness", "contrast", "jitter"])
def test_built_in_defenses_conform(name):
    check_defense(name)


def test_the_conformance_checks_can_fail():
    with pytest.raises(AssertionError, match="others in its batch"):
        check_defense(lambda model: rbl.Preprocessed(model, lambda x: x - x.mean(0)))
    with pytest.raises(AssertionError, match="in place"):
        check_model(lambda x: x.mul_(2).flatten(1)[:, :10])
    growing = nn.Flatten()
    growing.register_forward_hook(lambda m, *_: m.register_buffer(f"seen{len(m.state_dict())}", torch.zeros(1)))
    with pytest.raises(AssertionError, match="change as it runs"):
        check_model(growing)
    with pytest.raises(AssertionError, match="depends on its batch"):
        check_attack(lambda model, batch, threat: threat.project(torch.rand_like(batch.images), batch.images))


@pytest.mark.parametrize(
    ("name", "floor"),
    [("cnn", 0.992), ("cnn-adv", 0.99), ("cnn-pgd", 0.985), ("rbfolutional", 0.99)]
    + [(name, 0.965) for name in ("rbf-500", "rbf-1000", "sgd-rbf-500", "sgd-2l-rbf-500")],
)
def test_shipped_weights_reach_their_accuracy(mnist, name, floor):
    assert rbl.evaluate(name, mnist, eps=0).clean_accuracy >= floor


def test_rbf_layers_equal_their_definitions():
    torch.manual_seed(0)
    layer, x = rbf.RBF(5, 3, 0.5), torch.rand(4, 5)
    torch.testing.assert_close(layer(x), (-0.5 * (x[:, None] - layer.centres).square().sum(2)).exp())
    layer, x = rbf.RBFolution(2, 3, 0.5), torch.rand(1, 1, 4, 4)
    squared = (nn.functional.unfold(x, 3, padding=1) - layer.centres[:, :, None]).square().sum(1)
    torch.testing.assert_close(layer(x), nn.functional.max_pool2d((-0.5 * squared).exp().view(1, 2, 4, 4), 2))


def test_the_adversarial_logistic_loss_is_the_loss_at_the_worst_point():
    torch.manual_seed(0)
    model, x, y = linear.Logistic(), torch.rand(8, 1, 28, 28), torch.arange(8) % 2
    worst = x - 0.25 * (2 * y - 1).view(-1, 1, 1, 1) * model.weight.sign().view(1, 28, 28)
    torch.testing.assert_close(linear.worst_case_loss(model, x, y, 0), nn.functional.cross_entropy(model(worst), y))


def test_the_contractive_penalty_is_the_layers_jacobian_norms():
    torch.manual_seed(0)
    model, features, total = contractive.mlp(), torch.rand(784), 0
    found = contractive.with_jacobian_norms(model, features[None])[1]
    for layer in (model[1:3], model[3:5], model[5:]):
        total, features = total + torch.func.jacrev(layer)(features).square().sum(), layer(features)
    torch.testing.assert_close(found[0], total)


@pytest.mark.parametrize(
    "recipe", ["plain", "fgsm_true_labels", "fgsm_own_labels", "sign_noise", "l1_decay", "hidden_fgsm"]
)
def test_maxout_recipes_learn_within_the_norm_limit(mnist, recipe):
    run, model = training(mnist, 300), maxout.Maxout()
    model.first.weight.data[0] = 1
    getattr(maxout_recipes, recipe)(model, run)
    assert accuracy(model, run.images, run.labels) > 0.6
    assert model.first.weight.norm(dim=1).max() <= 1.9366


def test_the_cascade_sees_through_distillation(mnist):
    run, model = training(mnist, 3000), convnet.narrow_cnn()
    convnet_recipes.distillation(model, run)
    result = rbl.evaluate(model, (mnist[0][-100:], mnist[1][-100:]), eps=0.3)
    assert result.clean_accuracy > 0.7
    assert result.robust_accuracy == 0


def test_the_forest_and_the_svm_match_scikit_learn(mnist):
    run, unseen = training(mnist, 300), mnist[0][-200:]
    rows = run.images.flatten(1).numpy()
    trees.fit_forest(forest := trees.Forest(), run)
    expected = RandomForestClassifier(30, max_depth=trees.DEPTH, random_state=0).fit(rows, run.labels)
    np.testing.assert_allclose(forest(unseen), expected.predict_proba(unseen.flatten(1)), atol=1e-6)
    svm.fit(machines := svm.SupportVectors(), run)
    expected = SVC(C=svm.PENALTY, gamma=svm.GAMMA).fit(rows, run.labels == 3)
    np.testing.assert_allclose(machines(unseen)[:, 3], expected.decision_function(unseen.flatten(1)), atol=5e-3)


def test_a_model_trains_on_first_use_and_rbl_train_repeats_it(project, capsys):
    first = rbl.load_model("logistic")
    assert "Training logistic" in capsys.readouterr().err
    assert torch.equal(rbl.load_model("logistic").weight, first.weight)
    assert not capsys.readouterr().err
    project.rbl("train", "logistic")
    assert torch.equal(rbl.load_model("logistic", "logistic.safetensors").weight, first.weight)
    assert "already exists" in project.rbl("train", "logistic", code=2).output


def test_a_mixed_precision_recipe_learns_when_the_core_runs_it(monkeypatch):
    monkeypatch.setattr(descent, "has_fast_bfloat16", lambda device: True)
    examples = rbl.load_dataset("mnist,digits=[0, 1]")
    images, labels = examples.images(0, 500, rbl.View()), torch.from_numpy(examples.labels[:500])

    def loss(name, **settings):
        model = rbl.trained(linear.softmax, partial(descent.descend, epochs=1, **settings), "mnist,digits=[0, 1]", name)
        return nn.functional.cross_entropy(model(images), labels).item()

    assert loss("mixed", bfloat16=True) == pytest.approx(loss("single"), rel=0.05)
