"""Rewrites operators that have no lowering in terms of those that have."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from nock._trace import schemas
from nock._trace.lowering import find_lowering
from nock._trace.values import is_native

aten = torch.ops.aten
Decomposition = Callable[..., Any]

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# torch has decompositions for far more. Those left out are faster, or more exact, as one call.
_FROM_TORCH = frozenset(
    getattr(aten, name)
    for name in """
    addcdiv addcmul addmv addr aminmax celu channel_shuffle count_nonzero deg2rad diag_embed elu
    eye frac glu hardshrink hardsigmoid hardswish hardtanh heaviside isinf isneginf
    isposinf leaky_relu lerp linalg_cross linalg_vector_norm logaddexp logit logsumexp mish
    nan_to_num nansum pixel_shuffle pixel_unshuffle _prelu_kernel rad2deg repeat roll rot90
    softplus softshrink threshold trace tril triu xlogy _weight_norm_interface
    """.split()  # noqa: SIM905
)

_OWN: dict[Any, Decomposition] = {}


def _decomposes(*operators: Any) -> Callable[[Decomposition], Decomposition]:
    def register(decomposition: Decomposition) -> Decomposition:
        _OWN.update(dict.fromkeys(operators, decomposition))
        return decomposition

    return register


def _update_a_clone(in_place: OpOverload) -> Decomposition:
    return lambda tensor, *args, **kwargs: in_place(tensor.clone(), *args, **kwargs)


for _update in (
    aten.copy_.default,
    aten.index_add_.default,
    aten.index_copy_.default,
    aten.index_fill_.int_Scalar,
    aten.index_fill_.int_Tensor,
    aten.index_put_.default,
    aten.scatter_.src,
    aten.scatter_.value,
    aten.scatter_add_.default,
):
    _OWN[schemas.out_of_place(_update)] = _update_a_clone(_update)


def _write_to_view_of_clone(view: OpOverload) -> Decomposition:
    def decomposition(tensor: Tensor, source: Tensor, *args: Any) -> Tensor:
        result = tensor.clone()
        view(result, *args).copy_(source)
        return result

    return decomposition


_OWN[aten.slice_scatter.default] = _write_to_view_of_clone(aten.slice.Tensor)
_OWN[aten.select_scatter.default] = _write_to_view_of_clone(aten.select.int)


@_decomposes(aten.stack.default)
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)


def _without_masks(tensor: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """`tensor[indices]`, with the positions of each boolean mask in its place."""
    positions: list[Tensor | None] = []
    for index in indices:
        if not _is_mask(index):
            positions.append(index)
            continue
        assert index is not None
        shape = tensor.shape[len(positions) : len(positions) + index.dim()]
        if shape != index.shape:
            raise IndexError(f"A mask of {index.shape} does not match the indexed {shape}.")
        positions += index.nonzero().unbind(1)
    result: Tensor = aten.index.Tensor(tensor, positions)
    return result


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype == torch.bool and index.dim() > 0


@_decomposes(aten.masked_select.default)
def _masked_select(tensor: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype != torch.bool:
        raise RuntimeError(f"masked_select needs a bool mask, not {mask.dtype}.")
    tensor, mask = torch.atleast_1d(*torch.broadcast_tensors(tensor, mask))  # type: ignore[no-untyped-call]
    return tensor[mask]


@_decomposes(aten.one_hot.default)
def _one_hot(index: Tensor, classes: Any = -1) -> Tensor:
    """On fake tensors, torch's own compares with each class, and so lets a bad index pass."""
    if isinstance(classes, int) and classes == -1:
        classes = index.max().item() + 1
    return index.new_zeros(*index.shape, classes).scatter_(-1, index.unsqueeze(-1), 1)


@_decomposes(aten.native_batch_norm.default)
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: float
) -> Any:
    """The schema of `native_batch_norm` hides that training updates the running statistics."""
    if mean is None:
        return aten._native_batch_norm_legit.no_stats(x, weight, bias, training, *rest)
    if training:
        return aten._native_batch_norm_legit.default(x, weight, bias, mean, variance, True, *rest)
    return aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, *rest)


@_decomposes(aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default)
def _already_guarded(*args: Any, **kwargs: Any) -> None:
    return None


def _composite(func: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """The operator's own C++ is what eager runs, so it aliases and draws random numbers alike."""
    try:
        return func._op_dk(_COMPOSITE, *args, **kwargs)
    except RuntimeError as error:
        if _COMPOSITE not in func.py_kernels or "symbolic" not in str(error):
            raise
    return func.py_kernels[_COMPOSITE](*args, **kwargs)


def _in_place(
    other: OpOverload, func: OpOverload, tensor: Tensor, *args: Any, **kwargs: Any
) -> Any:
    result = other(tensor, *args, **kwargs)
    if not torch.can_cast(result.dtype, tensor.dtype):
        raise RuntimeError(f"{func}: a {result.dtype} result cannot be stored in {tensor.dtype}")
    if result.dim() > tensor.dim():
        raise RuntimeError(f"{func}: a result of {result.shape} does not fit {tensor.shape}")
    return tensor.copy_(result)


def _of_native_types(func: OpOverload) -> Decomposition | None:
    if func.namespace == "prims":
        return getattr(func, "impl_aten", None)
    if func._schema.is_mutable:
        other = schemas.out_of_place(func)
        if other is not None and (find_lowering(other) or _of_native_types(other)):
            return functools.partial(_in_place, other, func)
    elif func.overloadpacket in _FROM_TORCH:
        return decomposition_table.get(func)
    return None


def find_decomposition(
    func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]
) -> Decomposition | None:
    if func in _OWN:
        return _OWN[func]
    if func is aten.index.Tensor and any(map(_is_mask, args[1])):
        return _without_masks
    if find_lowering(func) is not None:
        return None
    if torch._C._dispatch_has_kernel_for_dispatch_key(func._name, _COMPOSITE):
        return functools.partial(_composite, func)
    operands = schemas.leaves([args, list(kwargs.values())])
    if all(is_native(leaf.dtype) for leaf in operands if isinstance(leaf, Tensor)):
        return _of_native_types(func)
    return None
