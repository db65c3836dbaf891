import pytest
import torch
import torch.nn.functional as F
from oracle import agrees, assert_same
from torch import nn

import nock

pytestmark = pytest.mark.usefixtures("inference")


@torch.library.custom_op("nock_test::shift", mutates_args=["counter"])
def shift(x: torch.Tensor, counter: torch.Tensor, by: float, label: str) -> torch.Tensor:
    if label == "fail":
        raise KeyError("from the operator")
    counter.add_(1)
    return (x + by).T.contiguous().T  # Not the strides that the shape function gives.


shift.register_fake(lambda x, counter, by, label: torch.empty_like(x))


def test_operators_without_a_lowering_go_to_aten():
    def model(x):
        values, positions = (x * 2).kthvalue(3)
        return values.exp(), positions + 1, x.sort(0, descending=True), torch.linalg.inv(x[:3, :3])

    fast = nock.compile(model)
    for rows in (4, 9):
        agrees(fast, model, torch.randn(rows, 6))
    assert "aten.kthvalue.default" in fast.stats().fallback_ops
    assert "fallback aten.kthvalue.default" in fast.explain()


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_convolutional_network(memory_format):
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Upsample(scale_factor=2), nn.AdaptiveAvgPool2d(1)).eval()
    fast = nock.compile(model)
    for size in ((2, 3, 12, 12), (3, 3, 17, 20)):
        agrees(fast, model, torch.randn(size).contiguous(memory_format=memory_format))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    model = kind(5, 7, num_layers=2, batch_first=True).eval()
    fast = nock.compile(model)
    for length in (3, 4):
        agrees(fast, model, torch.randn(2, length, 5))


def test_results_that_nothing_reads_may_differ_from_the_trace():
    model = nn.EmbeddingBag(9, 4, mode="sum", include_last_offset=True)
    agrees(nock.compile(model), model, torch.randint(9, (6,)), torch.tensor([0, 2, 6]))


def test_complex_numbers():
    def model(x):
        turned = torch.view_as_complex(x.view(-1, 4, 2)) * (1 + 2j)
        return torch.view_as_real(turned).flatten(1) + 1, torch.fft.rfft(x).conj().abs()

    agrees(nock.compile(model), model, torch.randn(3, 8))


def test_a_custom_operator():
    def model(x, counter, label):
        return shift(x + 1, counter, 2, label)[1:] * counter

    fast = nock.compile(model)
    agrees(fast, model, torch.randn(3, 4), torch.ones(1), 'say "é"\n')
    with pytest.raises(KeyError, match="from the operator"):
        fast(torch.randn(3, 4), torch.ones(1), "fail")


def test_random_operators_follow_the_generator():
    def model(x):
        torch.rand(5)
        return F.dropout(x, 0.5) + torch.randn_like(x), torch.randint(9, (4,))

    fast, x = nock.compile(model), torch.ones(3, 20)
    results = []
    for run in (fast, model):
        torch.manual_seed(1)
        results.append([run(x), run(x)])
    assert_same(*results)


def test_out_arguments():
    def model(x):
        resized, given = torch.empty(0), torch.empty_like(x)
        torch.add(x, 1, out=resized)
        torch.cumsum(x, 0, out=given)
        return resized * given

    agrees(nock.compile(model), model, torch.randn(3, 4))


def test_sizes_that_depend_on_the_data():
    def model(x):
        kept = x[x[:, 0] > 0]
        return (kept @ x.T).softmax(-1), kept.sum(0), kept.shape[0], x.long().unique()

    fast = nock.compile(model)
    for signs in ([1, -1, 1, 1], [-1] * 4, [-1, 1, -1, -1], [1] * 4):
        agrees(fast, model, (torch.rand(4, 5) + 0.1) * torch.tensor(signs)[:, None])
    assert fast.stats().variants == 1
    assert fast.stats().slices == 3


def test_numbers_read_from_tensors():
    def model(x, count):
        n, scale = count.item(), x.max().item()
        return (
            torch.ones(n) * scale,
            x + n,
            x[:n] * 2,
            n + 1,
            scale,
            x.histc(3, -9, 9) * (scale / 2),
        )

    fast = nock.compile(model)
    for count in (3, 0, 7):
        agrees(fast, model, torch.randn(5), torch.tensor(count))
    assert fast.stats().traces == 1
    with pytest.raises(RuntimeError, match="-2"):
        fast(torch.randn(5), torch.tensor(-2))
