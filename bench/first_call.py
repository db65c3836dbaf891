"""The fresh process in which `bench.cold_start` times one first call.

`python -m bench.first_call RUNTIME [WORKLOAD]` prints the seconds. With no workload it compiles
`x + 1`, which does the runtime's once-per-machine work.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from bench.agreement import check_results
from bench.workloads import WORKLOADS


def _compile(runtime: str, model: Callable[..., Any]) -> Callable[..., Any]:
    if runtime == "torch.compile":
        return torch.compile(model)
    import nock  # Timed, as the import of Dynamo is for torch.compile.

    return nock.compile(model)


def main(runtime: str, name: str | None = None) -> None:
    if name is None:
        model, arguments = (lambda x: x + 1), (torch.ones(1024),)
    else:
        model, arguments = WORKLOADS[name].module(), WORKLOADS[name].inputs()[0]
    with torch.inference_mode():
        start = time.perf_counter()
        result = _compile(runtime, model)(*arguments)
        seconds = time.perf_counter() - start
        check_results([result], [model(*arguments)])
    if runtime == "torch.compile":
        # Only now, as importing this module would warm up what is being timed.
        from bench.runtimes.inductor import require_vector_code

        require_vector_code()
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
