"""Compares compiled calls with eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_flatten

import nock

# A few units in the last place, relative to values of about 1.
TOLERANCE = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.complex64: 1e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def assert_same(got, wanted, tolerance=None):
    got, got_structure = tree_flatten(got)
    wanted, wanted_structure = tree_flatten(wanted)
    assert got_structure == wanted_structure
    for position, (one, other) in enumerate(zip(got, wanted, strict=True)):
        assert type(one) is type(other)
        if not isinstance(other, torch.Tensor):
            assert one == other
            continue
        limit = TOLERANCE.get(other.dtype, 0) if tolerance is None else tolerance
        torch.testing.assert_close(
            one,
            other,
            rtol=limit,
            atol=limit,
            equal_nan=True,
            msg=f"result {position}: {{}}".format,
        )


def agrees(fast, model, *args, tolerance=None, **kwargs):
    """Both get their own copy of the arguments, and must leave the copies alike too."""
    ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    got = fast(*ours[0], **ours[1])
    assert_same(got, model(*theirs[0], **theirs[1]), tolerance)
    assert_same(ours, theirs, tolerance)
    return got


def compiled_natively(model, *calls, tolerance=None):
    """Checks `model` on each tuple of arguments, and that nothing was left to ATen."""
    fast = nock.compile(model)
    for arguments in calls:
        agrees(fast, model, *arguments, tolerance=tolerance)
    assert fast.stats().fallback_ops == ()
    return fast


def kernels_of(fast):
    return [
        line.strip() for line in fast.explain().splitlines() if line.strip().startswith("kernel")
    ]
