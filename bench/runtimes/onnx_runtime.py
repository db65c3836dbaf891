"""ONNX Runtime, called through its native session to skip the Python wrapper's checks."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.artifacts import cached_artifact
from bench.contender import Contender
from bench.workloads import WORKLOADS, Workload

# torch.export's graph for these does not convert to ONNX.
_NEEDS_TORCHSCRIPT = {"moe_block"}


def _export(name: str, path: Path) -> None:
    workload = WORKLOADS[name]
    example = workload.inputs()[0]
    input_names = [f"input{index}" for index in range(len(example))]
    options: dict[str, Any]
    if name in _NEEDS_TORCHSCRIPT:
        dynamic_axes = {
            input_name: {axis: size.name for axis, size in axes.items()}
            for input_name, axes in zip(input_names, workload.dynamic_axes, strict=False)
        }
        options = {"dynamo": False, "dynamic_axes": dynamic_axes}
    else:
        options = {"dynamo": True, "dynamic_shapes": workload.dynamic_shapes()}
    torch.onnx.export(
        workload.module(),
        example,
        str(path),
        input_names=input_names,
        external_data=False,
        verbose=False,
        **options,
    )


def _session(name: str) -> Any:
    import onnxruntime  # Here, so that the other runtimes can be timed without it.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3  # Errors only: a warning on each call would be timed.
    model = cached_artifact(f"{name}.onnx", partial(_export, name))
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def _feeds(workload: Workload) -> list[dict[str, Any]]:
    return [
        {f"input{index}": tensor.numpy() for index, tensor in enumerate(arguments)}
        for arguments in workload.inputs()
    ]


def with_feeds(name: str) -> Contender:
    """Passes NumPy arrays in and gets new ones back."""
    session = _session(name)
    outputs = [output.name for output in session.get_outputs()]
    return Contender(session._sess.run, [(outputs, feed, None) for feed in _feeds(WORKLOADS[name])])


def with_bindings(name: str) -> Contender:
    """Binds inputs and outputs beforehand, so a call converts nothing and reuses its outputs.

    That is less work than any other runtime does, but it is open to ONNX Runtime's users.
    """
    session = _session(name)
    bindings = {}
    for feed in _feeds(WORKLOADS[name]):
        binding = session.io_binding()
        for input_name, array in feed.items():
            binding.bind_cpu_input(input_name, array)
        for output in session.get_outputs():
            binding.bind_output(output.name)
        # The wrapper keeps the arrays alive.
        bindings[binding._iobinding] = binding
    return Contender(
        session._sess.run_with_iobinding,
        [(native, None) for native in bindings],
        read_outputs=lambda native, _: bindings[native].copy_outputs_to_cpu(),
    )
