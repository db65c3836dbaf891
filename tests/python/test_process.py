"""Threads, forks, imports and the disk cache."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from oracle import assert_same
from torch import nn

import nock


def test_importing_nock_does_not_import_torch():
    subprocess.run(
        [sys.executable, "-c", "import nock, sys; assert 'torch' not in sys.modules"], check=True
    )


def test_code_is_compiled_once_and_then_read_from_disk(tmp_path, monkeypatch):
    models = [nock.compile(torch.tanh) for _ in range(2)]
    monkeypatch.setenv("NOCK_CACHE_DIR", str(tmp_path / "é cache"))
    for fast in models:
        assert fast(torch.zeros(3)).tolist() == [0] * 3
    assert [fast.stats().compiles for fast in models] == [1, 0]


def test_threads_that_call_together():
    model = nn.Sequential(nn.Linear(64, 200), nn.GELU(), nn.Linear(200, 8)).requires_grad_(False)
    fast, start = nock.compile(model), threading.Barrier(6)

    def serve(seed):
        start.wait()
        for batch in range(2 + seed, 150, 5):
            x = torch.randn(batch, 64)
            assert_same(fast(x), model(x))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(serve, range(6)))
    assert fast.stats().traces == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_what_the_parent_ran_in_parallel():
    fast, x = nock.compile(lambda x: (x * 2).exp()), torch.zeros(500, 500)
    fast(x)
    child = os.fork()
    if child == 0:
        os._exit(0 if fast(x)[-1, -1].item() == 1 else 1)
    assert os.waitpid(child, 0)[1] == 0
