import shutil

import pytest
from oracle import agrees, assert_same

import nock
from bench.workloads import WORKLOADS

pytestmark = pytest.mark.usefixtures("inference")

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "Hi.",
    "The cat sat on the mat.",
    "A compiled model spends its time on arithmetic, and hardly any on deciding what to run next.",
    "Où est la gare? " * 20,
]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    workload = WORKLOADS[name]
    model = workload.module()
    fast = nock.compile(model)
    for arguments in workload.inputs():
        agrees(fast, model, *arguments)
    assert fast.stats().variants <= 2
    assert fast.stats().fallback_ops == ()


@pytest.mark.skipif(not shutil.which("clang++"), reason="Clang is not installed")
@pytest.mark.parametrize("name", ["dlrm_small", "minilm_encoder"])
def test_clang_builds_the_kernels_too(name, monkeypatch):
    model = WORKLOADS[name].module()
    fast = nock.compile(model)
    monkeypatch.setenv("CXX", "clang++")
    agrees(fast, model, *WORKLOADS[name].inputs()[0])


def test_pretrained_minilm():
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)
    except OSError as error:
        pytest.skip(f"{MINILM} cannot be downloaded: {error}")
    fast = nock.compile(model)
    for sentences in [*([sentence] for sentence in SENTENCES), SENTENCES, SENTENCES[:2]]:
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
        assert_same(fast(**tokens), model(**tokens), tolerance=1e-4)
    assert (fast.stats().variants, fast.stats().fallback_ops) == (2, ())
