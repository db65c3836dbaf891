import pytest
import torch
import torch.nn.functional as F
from oracle import compiled_natively, kernels_of
from torch import nn

pytestmark = pytest.mark.usefixtures("inference")


def residual_norm(x, y):
    hidden = x + y
    return hidden * (hidden.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt(), hidden


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: (x * 2 + y).tanh().T.relu(),
        lambda x, y: (x.sigmoid() * y).softmax(-1),
        lambda x, y: F.layer_norm(x + y, (32,), y[0], y[1]),
        lambda x, y: F.gelu(F.linear(x, y, x[:, 0])) + y[:, :6],
        lambda x, y: (x[torch.arange(3)] * y[0]).sum(0),
        residual_norm,
    ],
)
def test_is_one_kernel(model):
    fast = compiled_natively(model, [torch.randn(6, 32), torch.randn(6, 32)])
    assert len(kernels_of(fast)) == 1


def test_costly_work_is_not_repeated_for_each_row():
    fast = compiled_natively(lambda x, y: x * y.exp(), [torch.randn(6, 32), torch.randn(32)])
    assert ["exp" in kernel for kernel in kernels_of(fast)] == [True, False]


def test_equal_layers_share_their_code():
    layers = [nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.SiLU()) for _ in range(12)]
    kernels = kernels_of(compiled_natively(nn.Sequential(*layers), [torch.randn(5, 16)]))
    assert (len(kernels), len(set(kernels))) == (24, 2)


def test_pieces_of_a_stack_share_their_code():
    fast = compiled_natively(lambda *xs: torch.stack(xs), [torch.randn(1) for _ in range(50)])
    assert len(set(kernels_of(fast))) <= 2


def test_kernels_that_the_compiler_finds_equal_all_run(instruction_set):
    """Each is one partial vector, and the second becomes a call of the first."""

    def model(x):
        pair = x[:2]
        return pair.clone(), torch.where(pair > pair, pair, pair), pair + 0, pair * 1

    compiled_natively(model, [torch.tensor([12345, 678, 9])])


def test_a_very_long_chain():
    def model(x):
        for step in range(600):
            x = x * 0.999 + (0.001 if step % 2 else x * 0.0005)
        return x

    compiled_natively(model, [torch.randn(20)])
