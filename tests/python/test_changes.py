"""A change to the weights, or to the Python that a model reads, shows in the next call."""

import copy

import pytest
import torch
from oracle import agrees, assert_same
from torch import nn

import nock

OFFSET = 1.0


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("shift", torch.randn(4))
        self.plain = torch.randn(4)
        self.scale = 2.0

    def forward(self, x):
        y = self.linear(x.to(self.shift.dtype)) * self.scale + self.shift + self.plain + OFFSET
        return y * 3 if self.training else y


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def after(change):
    model, x = Model().eval(), torch.randn(3, 4)
    fast = nock.compile(model)
    before = agrees(fast, model, x)
    change(model)
    now = agrees(fast, model, x)
    assert now.dtype != before.dtype or not torch.equal(now, before)
    return fast


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.linear.weight.copy_(torch.randn(4, 4)),
        lambda m: m.linear.weight.data.add_(1),
        lambda m: setattr(m.linear.weight, "data", torch.randn(4, 4)),
        lambda m: m.load_state_dict(Model().state_dict()),
        lambda m: m.load_state_dict(Model().state_dict(), assign=True),
        lambda m: setattr(m.linear, "weight", nn.Parameter(torch.randn(4, 4))),
        lambda m: setattr(m, "shift", torch.randn(4)),
        lambda m: setattr(m, "plain", torch.randn(4)),
    ],
)
def test_new_weights_need_no_new_trace(change):
    assert after(change).stats().traces == 1


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda m: setattr(m.linear.weight, "data", torch.randn(4, 4).T), "strides"),
        (lambda m: setattr(m, "plain", torch.randn(1)), "sizes"),
        (lambda m: m.double(), "type"),
        (lambda m: setattr(m, "linear", nn.Linear(4, 4)), "linear"),
        (lambda m: setattr(m.linear, "bias", None), "bias"),
        (lambda m: setattr(m, "scale", 5.0), "scale changed from 2.0 to 5.0"),
        (lambda m: m.train(), "training"),
        (lambda m: m.linear.register_forward_hook(lambda _m, _x, y: -y), "hooks"),
        (lambda m: m.register_forward_pre_hook(lambda _m, x: x[0] + 1), "hooks"),
        (lambda m: setattr(m.linear, "forward", torch.tanh), "forward"),
        (lambda m: nn.utils.parametrize.register_parametrization(m.linear, "bias", nn.Tanh()), ""),
    ],
)
def test_other_changes_are_traced_again_and_explained(change, reason):
    fast = after(change)
    assert fast.stats().traces == 2
    assert reason in fast.explain().splitlines()[-1]


def test_an_argument_that_is_also_a_buffer_in_the_first_call():
    model = Model().eval()
    fast = nock.compile(model)
    for x in (model.shift, torch.randn(4)):
        assert_same(fast(x), model(x))
    assert fast.stats().traces == 1


def test_a_global(monkeypatch):
    after(lambda _model: monkeypatch.setitem(globals(), "OFFSET", 4.0))


def test_a_closure():
    factor, table = 2, torch.ones(3)
    fast = nock.compile(lambda x: x * factor + table)
    assert fast(torch.ones(3)).tolist() == [3] * 3
    factor, table = 5, torch.zeros(3)
    assert fast(torch.ones(3)).tolist() == [5] * 3


def test_a_weight_read_as_python_numbers():
    weight = torch.tensor([1.0, 2.0])
    fast = nock.compile(lambda x: x * weight.tolist()[1] + len(weight))
    assert fast(torch.ones(1)) == 4
    weight.mul_(2)
    assert fast(torch.ones(1)) == 6
    weight.data = torch.ones(5)
    assert fast(torch.ones(1)) == 6 and fast(torch.zeros(1)) == 5


def test_training_updates_running_statistics():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    twin = copy.deepcopy(model)
    fast = nock.compile(model)
    for training in (True, True, False, True):
        x = torch.randn(6, 4)
        model.train(training)
        assert_same(fast(x), twin.train(training)(x))
        assert_same(model.state_dict(), twin.state_dict())
    assert fast.stats().traces == 2


def test_writes_to_attributes_happen_once_for_each_call():
    class Streaming(nn.Module):
        def __init__(self):
            super().__init__()
            self.state = torch.zeros(3)
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            self.state = self.state * 0.5 + x
            return self.state + self.calls

    model, twin = Streaming(), Streaming()
    fast = nock.compile(model)
    for x in torch.randn(4, 3):
        assert_same([fast(x), model.state, model.calls], [twin(x), twin.state, twin.calls])
    assert fast.stats().traces == 1
