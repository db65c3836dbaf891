"""Warm-up, frozen models, futures, changing numbers and the backend of torch.compile."""

import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from oracle import agrees, assert_same
from torch import nn

import nock


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.last = None

    def forward(self, x):
        self.calls += 1
        self.last = x.neg_() + torch.rand(3)
        if x.sum() > 0:
            return x * self.calls
        return x if self.calls > 0 else None


def test_warmup_changes_nothing_and_reports_what_it_did_not_reach(inference):
    model, x = Gate(), torch.ones(3)
    fast, generator = nock.compile(model), torch.get_rng_state()
    assert fast.needs_compile(x)
    unreached = fast.warmup(x)
    assert [line.split(" side")[0] for line in unreached] == ["the True", "the False"]
    assert __file__ in unreached[0]
    assert not fast.needs_compile(x) and fast.needs_compile(-x)
    assert len(fast.warmup(x=-x)) == 3
    assert (x.tolist(), model.calls, model.last) == ([1] * 3, 0, None)
    assert torch.get_rng_state().equal(generator)

    traces = fast.stats().traces
    assert fast(x).tolist() == [-1] * 3
    assert fast.stats().traces == traces


def test_a_frozen_model_says_why_it_would_compile():
    fast = nock.compile(torch.exp)
    fast.frozen = True
    with pytest.raises(RuntimeError, match=r"frozen.*arguments are new"):
        fast(torch.ones(3))
    assert fast.warmup(torch.ones(3)) == []
    agrees(fast, torch.exp, torch.ones(9))
    with pytest.raises(RuntimeError, match=r"frozen.*fails for s0 = 1"):
        fast(torch.ones(1))
    fast.frozen = False
    agrees(fast, torch.exp, torch.ones(1))


def test_submit_takes_the_callers_modes_and_carries_errors():
    model, x = nn.Embedding(4, 3), torch.tensor([1, 2])
    with torch.inference_mode():
        futures = [nock.compile(model).submit(index) for index in (x, x + 7)]
        assert_same(futures[0].result(), model(x))
    assert isinstance(futures[1].exception(), IndexError)
    assert "inference_mode" in str(nock.compile(model).submit(input=x).exception())


def test_exiting_with_calls_in_flight():
    script = """
import torch, nock
fast, x = nock.compile(lambda x: (x @ x).sum()), torch.ones(300, 300)
for _ in range(20):
    fast.submit(x).add_done_callback(lambda done: print(int(done.result()), end="\\n", flush=True))
del fast
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("27000000") == 20


@pytest.mark.parametrize(
    "model, values, most_traces",
    [
        (lambda x, n: (x[:n] * n, n + 1, x.roll(n)), range(2, 30), 4),
        (lambda x, n: x + n, range(-20, 20), 7),
        (lambda x, n: x * 2 if n % 2 else x[n], range(2, 30), 4),
        (
            lambda x, t: ((x / t).softmax(0), x.clamp(max=t), 1 - t),
            [n / 7 for n in range(1, 30)],
            3,
        ),
        (lambda x, t: x * t if t > 1.5 else x - t, [n / 7 for n in range(1, 30)], 5),
        (lambda x, t: (x * t, repr(t)), [0.1, 0.2, 0.3, 0.4, 0.0, -0.0, math.inf, 0.3], 8),
        (lambda x, t: F.layer_norm(x, (40,), eps=t) * math.log(t), [0.1, 0.2, 0.3, 0.4, 0.3], 5),
        (lambda x, t: x[: math.floor(t * 10)], [0.1, 0.25, 0.35, 0.45, 0.35], 5),
        (lambda x, n: x * n if type(n) is int else x, range(2, 7), 5),
        (lambda x, t: (x * (t // 0.1), t % 0.2, (t + 1e17) - 1e17), [0.5, 0.7, 0.9, 1.1], 3),
        (lambda x, t: x if t + 0.1 + 0.2 > 1.2 else -x, [0.5, 0.7, 0.9, 1.1], 5),
        (lambda x, t: x * round(t * 2) if x.abs().sum() > 0 else x, [0.5, 0.6, 0.9, 0.5], 7),
        (lambda x, o: x * o["by"][1] + o["by"][0], [{"by": (5, n)} for n in range(2, 30)], 3),
    ],
)
def test_numbers_that_keep_changing(model, values, most_traces):
    fast = nock.compile(model)
    for value in values:
        agrees(fast, model, torch.randn(40), value)
    assert fast.stats().traces <= most_traces


def test_a_warmed_call_stays_warm_when_its_number_becomes_a_symbol():
    fast, x = nock.compile(torch.mul), torch.ones(3)
    calls = [(x, 2), (x.double(), 2), (x, 3), (x, 4)]
    for call in calls:
        fast.warmup(*call)
    fast.frozen = True
    for call in [*calls, (x, 77)]:
        agrees(fast, torch.mul, *call)


def test_as_a_backend_of_torch_compile(monkeypatch):
    made = []
    compile_model = nock.compile
    monkeypatch.setattr(nock, "compile", lambda f: made.append(compile_model(f)) or made[-1])
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2))
    fast = torch.compile(model, backend="nock")
    with torch.inference_mode():
        for batch in (2, 3, 5, 7, 9, 11):
            agrees(fast, model, torch.randn(batch, 4))
    assert 1 <= sum(compiled.stats().traces for compiled in made) <= 4

    fast(torch.ones(2, 4)).sum().backward()
    assert model[0].weight.grad is not None
