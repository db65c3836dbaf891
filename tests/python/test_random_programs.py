import os

import pytest
import torch
from oracle import assert_same
from random_programs import is_exact, make_inputs, make_program

import nock

pytestmark = pytest.mark.usefixtures("inference")


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOCK_TEST_PROGRAMS", "60"))))
def test_agrees_with_eager(seed):
    source, namespace = make_program(seed), {"torch": torch}
    print(source)
    exec(source, namespace)
    program = namespace["program"]
    fast = nock.compile(program)
    for growth in (0, 2):
        ours, theirs = make_inputs(seed, growth), make_inputs(seed, growth)
        try:
            wanted = program(*theirs)
        except (RuntimeError, IndexError):
            assert growth > 0
            continue
        if growth == 0 or all(map(is_exact, wanted + theirs)):
            assert_same([fast(*ours), ours], [wanted, theirs], tolerance=0)
