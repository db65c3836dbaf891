"""Fake stand-ins for the real tensors that a trace meets."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._guards import Source
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from nock import _native
from nock._errors import TraceError
from nock._trace.record import Size

Layout = tuple[Sequence[int], Sequence[int]]
"""Sizes and strides."""


class _SizeSource(Source):
    """Where torch's shape environment says that a symbol came from. It only prints this."""

    def __init__(self, label: str) -> None:
        object.__setattr__(self, "_label", label)

    @property
    def _name_template(self) -> str:
        return str(vars(self)["_label"])

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


def check_supported(tensor: Tensor, name: str) -> None:
    handler = type(tensor).__torch_function__
    is_plain = handler is torch._C._disabled_torch_function_impl or type(tensor) is Tensor
    if not is_plain:
        raise TraceError(f"{name} is a {type(tensor).__name__}; Nock runs only plain tensors.")
    if tensor.dim() > _native.MAX_RANK:
        raise TraceError(f"{name} has {tensor.dim()} axes, and the limit is {_native.MAX_RANK}.")
    if not _native.describe_tensor(tensor):
        raise TraceError(
            f"{name} is a {tensor.dtype} tensor with layout {tensor.layout} on {tensor.device}; "
            "Nock runs only plain, dense tensors on the CPU."
        )


def new_symbol(value: int, label: str, shapes: ShapeEnv) -> Size:
    """It stands for 2 and above."""
    source = _SizeSource(label)
    created = shapes.create_symbol(value, source, DimDynamic.DYNAMIC)
    return shapes.create_symintnode(created, hint=value, source=source)


def symbolic_layout(
    tensor: Tensor, like: Layout, name: str, shapes: ShapeEnv
) -> tuple[list[Size], list[Size]]:
    """A symbol for each size of `like` that is above 1, and for each stride that its sizes do not
    explain. `tensor`, which fits the same formulas, gives the symbols' values."""

    def symbol(model: int, kind: str, axis: int) -> Size:
        if model < 2:
            return model
        return new_symbol(getattr(tensor, kind)(axis), f"{name}.{kind}({axis})", shapes)

    sizes = [symbol(size, "size", axis) for axis, size in enumerate(like[0])]
    strides: list[Size] = list(like[1])
    if 0 in like[0]:
        return sizes, strides
    explained: dict[int, Size] = {}
    for axis in sorted(range(len(sizes)), key=lambda axis: (like[1][axis], -axis)):
        size, stride = like[0][axis], like[1][axis]
        if stride in explained:
            strides[axis] = explained[stride]
        elif size > 1:
            strides[axis] = symbol(stride, "stride", axis)
        if size > 1 and stride > 0:
            explained[stride * size] = strides[axis] * sizes[axis]
    return sizes, strides
