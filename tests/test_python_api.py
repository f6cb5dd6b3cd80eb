import copy
import random
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from linear import EPS, Wrapped, problem, truly_robust
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import robustbench_lite as rbl

MODEL, X, Y = problem()
ROBUST = truly_robust(MODEL, X, Y)

DATA = {
    "NumPy": (X.numpy(), Y.numpy()),
    "NHWC": (X.permute(0, 2, 3, 1), Y),
    "float64": (X.double(), Y),
    "int32 labels": (X, Y.int()),
    "float labels": (X, Y.float()),
    "a column of labels": (X, Y[:, None]),
    "one-hot labels": (X, nn.functional.one_hot(Y, 10)),
    "lists": (list(X), Y.tolist()),
    "Dataset": TensorDataset(X, Y),
    "DataLoader": DataLoader(TensorDataset(X, Y), batch_size=7),
    "batches of one": DataLoader(TensorDataset(X, Y)),
    "dicts": [{"image": x, "label": int(y)} for x, y in zip(X, Y, strict=True)],
    "two batches": [(X[:32], Y[:32]), (X[32:], Y[32:])],
}
OUTPUTS = {
    "tuple": lambda z: (z, z.sum()),
    "dict": lambda z: {"features": z[:, :3], "logits": z},
    "object": lambda z: SimpleNamespace(logits=z),
    "named tuple": lambda z: namedtuple("Output", "aux logits")(-z, z),
    "4-D": lambda z: z[:, :, None, None],
    "log-softmax": lambda z: z.log_softmax(1),
}


@pytest.mark.parametrize("form", DATA)
def test_every_form_of_data_gives_the_same_verdicts(form):
    assert torch.equal(rbl.evaluate(MODEL, DATA[form], eps=EPS).robust, ROBUST)


@pytest.mark.parametrize("form", OUTPUTS)
def test_every_unambiguous_output_gives_the_same_verdicts(form):
    assert torch.equal(rbl.evaluate(Wrapped(MODEL, lambda m, x: OUTPUTS[form](m(x))), (X, Y), eps=EPS).robust, ROBUST)


def test_an_ambiguous_output_is_chosen_by_the_user():
    model = Wrapped(MODEL, lambda m, x: (-m(x), m(x)))
    with pytest.raises(rbl.InputError, match="`output`"):
        rbl.evaluate(model, (X, Y), eps=EPS)
    assert torch.equal(rbl.evaluate(model, (X, Y), eps=EPS, output=1).robust, ROBUST)


def test_uint8_is_scaled():
    pixels = (X * 255).round().byte()
    assert torch.equal(rbl.evaluate(MODEL, (pixels, Y), eps=EPS).robust, truly_robust(MODEL, pixels / 255, Y))


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ((X * 255, Y), {}, r"range from 63\.8 to 191.*Divide by 255"),
        (((X - 0.5) / 0.1, Y), {}, r"range from -2\.5 to 2\.5.*`mean` and `std`"),
        ((X * torch.nan, Y), {}, "NaN"),
        ((X[:0], Y[:0]), {}, "at least 1"),
        ((X, Y[1:]), {}, "64 images but 63 labels"),
        ((X, Y + 1), {}, "label 10"),
        ((X, Y - 1), {}, "from 0 up"),
        ((X[:, :1], Y), {}, r"fails on images shaped \(4, 1, 8, 8\)"),
        ((X, Y), {"eps": 8}, "8/255"),
        ((X, Y), {"eps": -1}, "from 0 up"),
        ((X, Y), {"norm": "l3"}, "Unknown norm"),
        ((X, Y), {"attack": "cascad"}, "Did you mean 'cascade'"),
        ((X, Y), {"attack": "pgd", "step": 3}, "Did you mean 'steps'"),
        ((X, Y), {"attack": "ifgsm", "norm": "l2"}, "no l2 version"),
        ((X, Y), {"attack": "common"}, "`training`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, settings, message):
    with pytest.raises(rbl.InputError, match=message):
        rbl.evaluate(MODEL, data, **{"eps": EPS, **settings})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_work_and_stay_in_the_ball(dtype):
    x = X.to(dtype)
    result = rbl.evaluate(copy.deepcopy(MODEL).to(dtype), (x, Y), eps=EPS)
    assert (result.adversarial - x.float()).abs().max() <= EPS + 1e-6
    assert (result.robust != ROBUST).sum() <= (0 if dtype == torch.float64 else 3)


def test_mean_and_std_are_applied_and_their_absence_is_flagged():
    expects_standard = Wrapped(MODEL, lambda m, x: m(x * 0.2 + x.new_tensor([0.9, 0.1, 0.5]).view(3, 1, 1)))
    assert torch.equal(rbl.evaluate(expects_standard, (X, Y), eps=EPS, mean=[0.9, 0.1, 0.5], std=0.2).robust, ROBUST)
    assert any(flag.startswith("near-chance") for flag in rbl.evaluate(expects_standard, (X, Y), eps=EPS).flags)


@pytest.mark.parametrize(
    "context", [torch.enable_grad, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_a_training_model_and_the_callers_state_are_left_as_they_were(context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = nn.Sequential(nn.BatchNorm2d(3, eps=1e-12), nn.Dropout(), copy.deepcopy(MODEL)).train()
    model[2].eval()[1].bias.requires_grad_(False)
    x = X.clone()

    def state():
        tensors = [x, *model.state_dict().values(), torch.get_rng_state()]
        return (
            [tensor.clone().tolist() for tensor in tensors],
            [module.training for module in model.modules()],
            [(p.requires_grad, p.grad) for p in model.parameters()],
            (random.getstate(), np.random.get_state()[1].tolist(), torch.is_grad_enabled(), torch.get_num_threads()),
            (torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32),
        )

    with context():
        before = state()
        result = rbl.evaluate(model, (x, Y), eps=EPS)
        assert state() == before
    assert torch.equal(result.robust, ROBUST)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("attack", ["cascade", "pgd", "square,queries=100"])
def test_results_do_not_depend_on_batch_size_or_order(attack):
    whole = rbl.evaluate(MODEL, (X, Y), eps=EPS, attack=attack)
    other = rbl.evaluate(MODEL, (X.flip(0), Y.flip(0)), eps=EPS, attack=attack, batch_size=5)
    assert torch.equal(whole.adversarial, other.adversarial.flip(0))


def test_the_batch_shrinks_when_memory_runs_out():
    def small(model, x):
        if len(x) > 5:
            raise torch.OutOfMemoryError
        return model(x)

    assert torch.equal(rbl.evaluate(Wrapped(MODEL, small), (X, Y), eps=EPS).robust, ROBUST)


def test_attacks_combine_per_example_and_clean_errors_never_count():
    def breaking(parity):
        def attack(model, batch, threat):
            found = rbl.evaluate(MODEL, (batch.images, MODEL(batch.images).argmax(1)), eps=0.2).adversarial
            return found.where((torch.arange(len(batch)) % 4 == parity).view(-1, 1, 1, 1), batch.images)

        return attack

    labels = Y.clone()
    labels[2] = (labels[2] + 1) % 10
    result = rbl.evaluate(MODEL, (X, labels), eps=0.2, attack=[breaking(0), breaking(1)])
    assert result.clean_accuracy == 63 / 64
    assert result.robust_accuracy == 31 / 64


def test_the_result_holds_verified_examples_and_its_cost():
    passes = []
    counted = Wrapped(MODEL, lambda m, x: passes.append(len(x)) or m(x))
    result = rbl.evaluate(counted, (X, Y), eps="1/250")
    assert result.cost.forwards == sum(passes) > result.cost.backwards > 0
    assert torch.equal(MODEL(result.adversarial).argmax(1) == Y, ROBUST)
    assert torch.equal(result.adversarial[ROBUST], X[ROBUST])
    assert result.interval[0] < result.robust_accuracy < result.interval[1]
