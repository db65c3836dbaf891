"""Every runtime under test, and the configurations of which it is credited with the fastest."""

from collections.abc import Callable
from functools import partial

from bench.contender import Contender
from bench.runtimes import direct, inductor, onnx_runtime

# Takes a workload's name, and builds for the thread count that torch is set to.
Builder = Callable[[str], Contender]

NOCK = "nock"

RUNTIMES: dict[str, dict[str, Builder]] = {
    "eager": {"default": direct.eager},
    "torch.compile": {"default": inductor.just_in_time},
    "aotinductor": {
        configuration: partial(inductor.ahead_of_time, configuration=configuration)
        for configuration in inductor.AHEAD_OF_TIME_OPTIONS
    },
    "onnxruntime": {"run": onnx_runtime.with_feeds, "bound": onnx_runtime.with_bindings},
    NOCK: {"default": direct.with_nock},
}

PEERS = [runtime for runtime in RUNTIMES if runtime != NOCK]
