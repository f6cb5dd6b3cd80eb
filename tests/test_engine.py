import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from robustbench_lite.engine.gates import SoftGates
from robustbench_lite.engine.kernels import Kernels
from robustbench_lite.engine.winograd import Winograd


def output_and_gradient(model, x):
    x = x.clone().requires_grad_()
    output = model(x)
    return output, torch.autograd.grad(output.square().sum(), x)[0]


@given(
    st.sampled_from([1, 2, 3]),
    st.integers(1, 7),
    st.integers(1, 3),
    st.integers(0, 4),
    st.integers(1, 19),
    st.integers(1, 19),
)
def test_the_fast_first_convolution_has_the_true_gradient(channels, kernel, stride, padding, height, width):
    assume(min(height, width) + 2 * padding >= kernel)
    torch.manual_seed(0)
    layer, x = nn.Conv2d(channels, 4, kernel, stride, padding), torch.rand(2, channels, height, width)
    expected = output_and_gradient(layer, x)
    with Kernels(torch.float32, 10):
        found = output_and_gradient(layer, x)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.MaxPool2d(3), nn.MaxPool2d(3, 2, 1)])
def test_soft_gates_leave_the_forward_pass_and_tend_to_the_true_gradient(pool):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), pool, nn.ReLU(inplace=True), nn.Flatten())
    x = torch.rand(2, 3, 12, 12)
    expected = output_and_gradient(model, x)
    with SoftGates(0.3):
        output, gradient = output_and_gradient(model, x)
    assert torch.equal(output, expected[0])
    with SoftGates(1e-7):
        torch.testing.assert_close(output_and_gradient(model, x), expected)
    assert gradient.isfinite().all()


@given(st.sampled_from([3, 5]), st.integers(0, 2), st.integers(15, 23), st.integers(15, 23), st.booleans())
def test_winograd_convolution_has_the_true_output_and_gradient(kernel, padding, height, width, bias):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(80, 96, kernel, padding=padding, bias=bias), nn.ELU(inplace=True))
    x = torch.rand(3, 80, height, width)
    assert Winograd.suits(x, model[0].weight, padding)
    expected = output_and_gradient(model, x)
    with Kernels(torch.float32, 10, winograd=True):
        found = output_and_gradient(model, x)
    for ours, true in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, true, atol=1e-3 * true.abs().max().item(), rtol=0)
