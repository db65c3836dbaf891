"""The threads behind `submit`. They finish their calls before the interpreter exits."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nock")


# A forked child has none of its parent's threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def submit(call: Callable[[], object]) -> Future[object]:
    """Runs `call` on a worker, with the modes that are set on this thread now."""
    inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    autocast = torch.autocast(
        "cpu", torch.get_autocast_dtype("cpu"), enabled=torch.is_autocast_enabled("cpu")
    )

    def run() -> object:
        with torch.inference_mode(inference), torch.set_grad_enabled(gradients), autocast:
            return call()

    return _pool().submit(run)
