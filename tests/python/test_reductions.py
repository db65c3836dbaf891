import math

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_same, compiled_natively
from torch import nn

import nock

pytestmark = pytest.mark.usefixtures("inference")


@pytest.mark.parametrize("dims", [0, 1, -1, (0, 1), (0, 2), (1, 2), None])
def test_every_choice_of_axes(dims):
    def model(x):
        return (
            x.sum(dims),
            x.mean(dims, keepdim=True),
            x.amax(dims or ()) if dims != 0 else x.amin(0),
            x.var(dims),
            x.std(dims, correction=0),
            (x > 2).any(dims),
            (x > -2).all(dims),
            torch.linalg.vector_norm(x, dim=dims),
        )

    compiled_natively(
        model,
        [torch.randn(3, 5, 37)],
        [torch.randn(18, 2, 4)],
        [torch.randn(19, 7, 3).permute(2, 0, 1)],
    )


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.int8, torch.bool]
)
def test_types(dtype):
    def model(x):
        return [(x.sum(d), x.amax(d), x.cumsum(d), x.max(d), x[:3, :3].prod(d)) for d in (0, 1)]

    compiled_natively(model, [torch.randint(-3, 4, (9, 35)).to(dtype)])


def test_rows_and_columns_on_each_instruction_set(instruction_set, threads):
    def model(x):
        return [(x.softmax(d), x.mean(d), x.argmax(d), x.cumsum(d)) for d in (0, 1)]

    compiled_natively(model, *([torch.randn(size)] for size in ((5, 3), (301, 1025), (2, 70001))))


def test_positions_of_ties_and_nan():
    x = torch.tensor([[1, 3, 3, 0], [2, math.nan, 9, math.nan], [-math.inf] * 4]).repeat(1, 9)
    compiled_natively(lambda x: (x.argmax(1), x.argmin(1), x.max(0), x.argmax(), x.amax(1)), [x])


def test_softmax_of_masked_rows():
    x = torch.randn(4, 21)
    x[0] = -math.inf
    x[1, ::2] = -math.inf
    x[2, 3] = math.nan
    x[3] = torch.finfo(torch.float32).min
    compiled_natively(lambda x: (x.softmax(-1), x.log_softmax(-1), x.logsumexp(-1)), [x])


def test_no_elements():
    def model(x):
        return x.sum(0), x.sum(1), x.mean(0), x.prod(0), x.softmax(0), x.cumsum(0), (x > 0).all(0)

    compiled_natively(model, [torch.randn(0, 5)])


def test_a_long_sum_stays_accurate():
    x = torch.full((5_000_000,), 0.1)
    assert_same(nock.compile(torch.sum)(x), x.double().sum().float())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LayerNorm(7),
        lambda: nn.LayerNorm((5, 7), bias=False),
        lambda: nn.RMSNorm(7),
        lambda: nn.GroupNorm(2, 6),
        lambda: nn.BatchNorm2d(6),
    ],
)
def test_norms(make, dtype):
    norm = make().eval().to(dtype)
    for tensor in norm.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    x = torch.randn(3, 6, 5, 7).to(dtype)
    compiled_natively(norm, [x], [x.contiguous(memory_format=torch.channels_last)])


def test_a_norm_of_values_far_from_zero():
    x = 1000 + torch.randn(4, 300)
    got = nock.compile(lambda x: F.layer_norm(x, (300,)))(x)
    exact = F.layer_norm(x.double(), (300,))
    assert (got - exact).abs().max() <= 2 * (F.layer_norm(x, (300,)) - exact).abs().max()
