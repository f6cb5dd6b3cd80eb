"""What only a GPU can show."""

import pytest
import torch
from linear import EPS, Wrapped, problem, truly_robust
from test_masking import TRICKS
from torch import nn

import robustbench_lite as rbl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = torch.device("cuda")


def digits(count):
    examples = rbl.load_dataset("mnist")
    return examples.images(0, count, rbl.View()).to(CUDA), torch.tensor(examples.labels[:count], device=CUDA)


@pytest.mark.parametrize("trick", TRICKS)
def test_no_trick_changes_the_figure(trick):
    model, x, y = problem()
    result = rbl.evaluate(Wrapped(model, TRICKS[trick][0]), (x, y), eps=EPS, device=CUDA)
    assert torch.equal(result.robust, truly_robust(model, x, y))


def test_one_seed_gives_one_result_and_the_callers_state_is_kept():
    def state():
        return torch.cuda.get_rng_state().tolist(), torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32

    data, before = digits(200), state()
    first, second = (rbl.evaluate("cnn-pgd", data, norm="l2", eps=1.5, device=CUDA) for _ in range(2))
    assert torch.equal(first.adversarial, second.adversarial)
    assert state() == before


def test_a_recurrent_model_keeps_its_gradients():
    torch.manual_seed(0)
    model = Wrapped(nn.LSTM(8, 10, batch_first=True), lambda m, x: m(x.flatten(1, 2))[0][:, -1]).eval()
    x = torch.rand(32, 1, 8, 8)
    data = x, model(x).argmax(1)
    on_cpu, on_gpu = (rbl.evaluate(model, data, eps=0.05, attack="pgd", device=device) for device in ("cpu", CUDA))
    assert on_gpu.flags == on_cpu.flags
    assert torch.equal(on_gpu.robust, on_cpu.robust)
