import platform

import pytest
import torch

INSTRUCTION_SETS = ["baseline"]
if platform.machine() == "x86_64":
    best = torch.backends.cpu.get_cpu_capability()
    INSTRUCTION_SETS += {"AVX512": ["avx2", "avx512"], "AVX2": ["avx2"]}.get(best, [])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def inference():
    with torch.inference_mode():
        yield


@pytest.fixture(params=INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("NOCK_CPU_ISA", request.param)


@pytest.fixture(params=[1, 2, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)
