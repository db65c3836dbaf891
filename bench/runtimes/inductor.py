"""torch.compile and AOTInductor."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import fresh_cache

from bench.artifacts import cached_artifact
from bench.contender import Contender
from bench.workloads import WORKLOADS

_TUNED = {
    "freezing": True,
    "max_autotune": True,
    "max_autotune_report_choices_stats": False,
    "autotune_num_choices_displayed": 0,
}

AHEAD_OF_TIME_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "max-autotune": _TUNED,
    # On a busy machine the tuner can reject Inductor's own matrix products where they are ten
    # times faster, and the package would keep that choice. This takes them without measuring.
    "templates": {**_TUNED, "max_autotune_gemm_backends": "CPP"},
}


def require_vector_code() -> None:
    """Inductor silently writes scalar code when its probe fails, which would flatter Nock."""
    if not pick_vec_isa():
        raise RuntimeError("Inductor found no vector instruction set; check the C++ compiler")


def just_in_time(name: str) -> Contender:
    require_vector_code()
    workload = WORKLOADS[name]
    inputs = workload.inputs()
    for arguments in inputs:
        for tensor, axes in zip(arguments, workload.dynamic_axes, strict=False):
            for axis in axes:
                # Unlike mark_dynamic, this lets a size of 1 have a graph of its own.
                torch._dynamo.maybe_mark_dynamic(tensor, axis)
    # fullgraph captures data-dependent shapes too, and raises where Dynamo would fall back to
    # eager. Dynamo guards on the thread count, so each count gets code of its own.
    return Contender(torch.compile(workload.module(), fullgraph=True), inputs)


def _load(package: Path, name: str) -> Contender:
    # run_single_threaded drops the locks that serve concurrent callers. Kernels stay parallel.
    model = torch._inductor.aoti_load_package(str(package), run_single_threaded=True)
    calls = [(list(arguments),) for arguments in WORKLOADS[name].inputs()]
    # The raw loader skips the Python wrapper, which costs more than the smallest models do.
    return Contender(model.loader.run, calls)


def _build(name: str, configuration: str, threads: int, package: Path) -> None:
    torch.set_num_threads(threads)
    workload = WORKLOADS[name]
    options = {"cpp.threads": threads, **AHEAD_OF_TIME_OPTIONS[configuration]}
    # With a fresh cache, deleting a package is enough to have it tuned again.
    with torch.no_grad(), fresh_cache():
        program = torch.export.export(
            workload.module(), workload.inputs()[0], dynamic_shapes=workload.dynamic_shapes()
        )
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(package), inductor_configs=options
        )
    # A package that crashes must do so here, not in the process that times everything. Inductor's
    # own matrix products can, on the empty input of an expert that no token chose.
    _load(package, name).results()


def ahead_of_time(name: str, *, configuration: str) -> Contender:
    require_vector_code()
    threads = torch.get_num_threads()
    build = partial(_build, name, configuration, threads)
    return _load(cached_artifact(f"{name}-{configuration}-{threads}.pt2", build), name)
