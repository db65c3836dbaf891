"""The entry point of `torch.compile(model, backend="nock")`."""

from collections.abc import Callable, Sequence

import torch

import nock


def backend(graph: torch.fx.GraphModule, inputs: Sequence[object]) -> Callable[..., object]:
    # Dynamo guards the gradient mode and each `requires_grad`, so this holds for every call.
    tensors = (t for t in (*inputs, *graph.parameters()) if isinstance(t, torch.Tensor))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return graph.forward
    return nock.compile(graph.forward)
