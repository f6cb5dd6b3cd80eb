import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from linear import problem

import robustbench_lite as rbl
from robustbench_lite.engine.referee import admit

CHEATS = {
    "outside_the_ball": lambda x: x + 0.0101,
    "not_a_number": lambda x: x * torch.nan,
    "wrong_shape": lambda x: x[:, :1],
    "nothing": lambda x: None,
    "moves_the_centre": lambda x: x.add_(0.2),
    "shuffles": lambda x: x.flip(0),
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_an_error_that_names_the_attack(name):
    model, x, y = problem()

    def cheat(model, batch, threat):
        return CHEATS[name](batch.images)

    with pytest.raises(rbl.RefereeError, match="'cheat'"):
        rbl.evaluate(model, (x, y), eps=0.01, attack=cheat)


def test_pixels_outside_the_box_are_refused_even_inside_the_ball():
    with pytest.raises(rbl.RefereeError, match=r"outside \[0, 1\]"):
        admit(torch.full((1, 1, 2, 2), -0.01), torch.zeros(1, 1, 2, 2), rbl.Threat("linf", 0.1), "a")


def test_an_attack_cannot_win_by_changing_the_labels():
    model, x, y = problem()

    def relabel(model, batch, threat):
        batch.labels.add_(1)
        return batch.images

    assert rbl.evaluate(model, (x, y), eps=0.01, attack=relabel).robust_accuracy == 1


@given(st.sampled_from(["linf", "l2", "l1", "l0"]), st.floats(1e-4, 1), st.integers(0, 1000))
def test_projected_points_are_admitted_and_farther_ones_are_not(norm, scale, seed):
    generator = torch.Generator().manual_seed(seed)
    x, far = torch.rand(2, 3, 3, 8, 8, generator=generator)
    eps = {"linf": scale / 2, "l2": 2 * scale, "l1": 20 * scale, "l0": int(40 * scale)}[norm]
    threat = rbl.Threat(norm, eps)
    projected = threat.project(far, x)
    assert torch.allclose(admit(projected, x, threat, "a"), projected, atol=1e-5)
    assert threat.size(projected - x).min() >= 0.98 * eps - 1e-4
    with pytest.raises(rbl.RefereeError):
        admit(far, x, threat, "a")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("[model.logits(batch.images) for _ in range(4)]", "budget"),
        ("model.gradient(batch.images, lambda z: z[:, 0])", "gradients"),
    ],
)
def test_a_black_box_attack_is_held_to_its_word(project, monkeypatch, code, message):
    name = f"sly_{message}"
    source = f"""
    import robustbench_lite as rbl

    def attack(model, batch, threat, *, queries=3):
        {code}
        return batch.images

    @rbl.hookimpl
    def register_plugins():
        return [rbl.Attack("sly", "{name}:attack", black_box=True)]
    """
    project.install(monkeypatch, name, source)
    with pytest.raises(rbl.RefereeError, match=message):
        rbl.evaluate(project.model, (project.x, project.y), eps=0.01, attack="sly")
