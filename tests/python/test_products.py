import math
import random

import pytest
import torch
import torch.nn.functional as F
from oracle import TOLERANCE, assert_same, compiled_natively

import nock

pytestmark = pytest.mark.usefixtures("inference")

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def products(x, weight, bias):
    return F.linear(x, weight, bias).tanh(), x @ weight.T.contiguous()


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_sizes(dtype, instruction_set, threads):
    """One variant serves all sizes above 1, so each costs only its run."""
    fast, sizes = nock.compile(products), random.Random(0)
    cases = [[sizes.randint(2, most) for most in (40, 150, 230)] for _ in range(40)]
    for rows, columns, depth in [
        *cases,
        (1, 37, 101),
        (1, 5000, 64),
        (413, 70, 33),
        (130, 24, 2500),
    ]:
        x, weight = torch.randn(rows, depth), torch.randn(columns, depth) / math.sqrt(depth)
        operands = [t.to(dtype) for t in (x, weight, torch.randn(columns))]
        exact = [y.to(dtype) for y in products(*(t.double() for t in operands))]
        assert_same(list(fast(*operands)), exact)
    assert fast.stats().variants == 2


@pytest.mark.parametrize(
    "left, right",
    [
        ((7,), (7,)),
        ((5, 7), (7,)),
        ((7,), (3, 7, 2)),
        ((2, 3, 5, 7), (7, 4)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((5, 1), (1, 19)),
        ((40, 9), (9, 1)),
        ((0, 7), (7, 4)),
        ((5, 0), (0, 4)),
        ((1, 0), (0, 1)),
    ],
)
def test_matmul_shapes(left, right):
    compiled_natively(torch.matmul, [torch.randn(left), torch.randn(right)])


def test_other_spellings():
    def model(a, b, bias):
        return (
            torch.addmm(bias, a[0], b[0], beta=0.5, alpha=2),
            torch.baddbmm(bias * math.nan, a, b, beta=0),
            torch.einsum("bij,bjk->kbi", a, b),
            torch.outer(bias, bias),
            (a * 9).long() @ (b * 9).long(),
        )

    compiled_natively(model, [torch.randn(3, 5, 7), torch.randn(3, 7, 4), torch.randn(4)])


def test_an_epilogue_that_reads_other_rows_and_batches():
    def model(x, weight, positions):
        y = F.linear(x, weight) + positions
        return y, torch.cat([y.relu(), x], -1), y.unflatten(-1, (2, -1)).transpose(1, 2) * 2

    compiled_natively(model, [torch.randn(3, 5, 8), torch.randn(22, 8), torch.randn(5, 22)])


def test_a_product_written_over_its_own_operand():
    def model(x, weight):
        x.copy_(x @ weight)

    compiled_natively(model, [torch.randn(300, 200), torch.randn(200, 200) / 15])


def attention_inputs(queries, keys, dtype=torch.float32, heads=(4, 4)):
    sizes = [(2, queries, heads[0], 24), (2, keys, heads[1], 24), (2, keys, heads[1], 19)]
    return [torch.randn(size).to(dtype).transpose(1, 2) for size in sizes]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_attention(dtype, instruction_set, threads):
    def model(q, k, v, mask):
        return [
            F.scaled_dot_product_attention(q, k, v, **options)
            for options in ({}, {"is_causal": True, "scale": 0.1}, {"attn_mask": mask})
        ]

    fast = nock.compile(model)
    for queries, keys in ((5, 7), (1, 130), (49, 50), (130, 17), (2, 300)):
        operands = attention_inputs(queries, keys, dtype)
        mask = torch.rand(2, 1, queries, keys) > 0.3
        exact = [y.to(dtype) for y in model(*(t.double() for t in operands), mask)]
        assert_same(fast(*operands, mask), exact, TOLERANCE[dtype])
    assert fast.stats().fallback_ops == ()


def test_attention_masks():
    added = torch.randn(6, 9)
    added[0], added[1, :4], added[2, 1] = -math.inf, -math.inf, math.nan
    padding = torch.tensor([[True] * 5 + [False] * 4, [False] * 9])[:, None, None]
    masks = (added, padding, torch.rand(6, 1) > 0.5, torch.randn(9, 6).T)
    compiled_natively(
        F.scaled_dot_product_attention, *([*attention_inputs(6, 9), m] for m in masks)
    )


def test_grouped_and_broadcast_heads():
    def model(q, k, v):
        return (
            F.scaled_dot_product_attention(q, k, v, enable_gqa=True),
            F.scaled_dot_product_attention(q, k[:, :1], v[:, :1]),
            F.scaled_dot_product_attention(q[0, 0], k[0, 0].T.contiguous().T, v[0, 0]),
        )

    compiled_natively(model, attention_inputs(6, 9, heads=(6, 2)))
