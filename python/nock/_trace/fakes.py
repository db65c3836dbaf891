"""Fake stand-ins for the real tensors that a trace meets."""

import torch
from torch import Tensor
from torch._guards import Source
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from nock import _native
from nock._errors import TraceError
from nock._trace.record import Size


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


def new_fake_mode() -> FakeTensorMode:
    shapes = ShapeEnv(
        duck_shape=False, allow_scalar_outputs=True, allow_dynamic_output_shape_ops=True
    )
    # Without fallback kernels, an operator that has no shape function is an error. With them, it
    # would run on zeros, and the sizes of that one result would be taken as true.
    mode: FakeTensorMode = FakeTensorMode(shape_env=shapes, allow_fallback_kernels=False)
    return mode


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


def symbolic_layout(tensor: Tensor, name: str, shapes: ShapeEnv) -> tuple[list[Size], list[Size]]:
    """A symbol for each size above 1, and for each stride that the sizes do not explain."""

    def symbol(value: int, label: str) -> Size:
        if value < 2:
            return value
        source = _SizeSource(f"{name}.{label}")
        created = shapes.create_symbol(value, source, DimDynamic.DYNAMIC)
        return shapes.create_symintnode(created, hint=value, source=source)

    sizes = [symbol(size, f"size({axis})") for axis, size in enumerate(tensor.shape)]
    strides: list[Size] = list(tensor.stride())
    if tensor.numel() == 0:
        return sizes, strides
    explained: dict[int, Size] = {}
    for axis in sorted(range(tensor.dim()), key=lambda axis: (tensor.stride(axis), -axis)):
        stride = tensor.stride(axis)
        if stride in explained:
            strides[axis] = explained[stride]
        elif tensor.size(axis) > 1:
            strides[axis] = symbol(stride, f"stride({axis})")
        if tensor.size(axis) > 1 and stride > 0:
            explained[stride * tensor.size(axis)] = strides[axis] * sizes[axis]
    return sizes, strides
