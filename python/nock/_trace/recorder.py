"""Records the operators that a model runs, while it runs on fake tensors."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from nock._errors import TraceError
from nock._trace import fakes, schemas
from nock._trace.decisions import DecidingShapeEnv
from nock._trace.decompositions import find_decomposition
from nock._trace.gradients import GradientTracker
from nock._trace.late_sizes import is_late, late_view, settle_ones
from nock._trace.record import Operation, Storage, View, same_layout
from nock._trace.schemas import map_leaves

aten = torch.ops.aten

_LAZY_VIEWS = {
    aten._conj.default: aten._conj_physical.default,
    aten._neg_view.default: aten.neg.default,
}
_SYMBOLIC_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Input(NamedTuple):
    position: int
    real: Tensor
    raw: View
    """The bytes as they lie, before any lazy conjugation or negation."""
    fake: Tensor
    seen_as: View


class Recorder(TorchDispatchMode):
    """Real tensors that turn up, such as weights, become inputs. The model is never patched."""

    def __init__(self, shapes: DecidingShapeEnv, unwatched: AbstractContextManager[None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shapes = shapes
        # Without fallback kernels, an operator that has no shape function is an error. With them,
        # it would run on zeros, and the sizes of that one result would be taken as true.
        self.fake_mode = FakeTensorMode(shape_env=shapes, allow_fallback_kernels=False)
        self.unwatched = unwatched
        self.operations: list[Operation] = []
        self.inputs: list[Input] = []
        self.input_of_fake: dict[int, Input] = {}
        self.storages: list[Storage] = []
        """Those that operators made, in order."""
        self.gradients = GradientTracker()
        self._weights: dict[int, Input] = {}
        self._storage_at: dict[int, Storage] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The default would import all of Dynamo.

    def view_of(self, tensor: Tensor) -> View:
        known = self._storage_at.get(tensor.untyped_storage()._cdata)
        if known is None:
            raise TraceError("The model made a tensor in a way that bypasses torch's dispatcher.")
        return View(
            known, tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        )

    def fake_of(self, value: Any, name: str = "a tensor of the model") -> Any:
        """The stand-in for a real tensor that the model has got from its state. It is not that of
        an argument, even if one is the same tensor today. Anything else is returned as it is."""
        if not isinstance(value, Tensor) or isinstance(value, FakeTensor):
            return value
        if torch._C._functorch.is_functorch_wrapped_tensor(value):
            return value  # `vmap` unwraps it before an operator runs.
        if id(value) not in self._weights:
            with torch._C.DisableTorchFunction():
                self._weights[id(value)] = self.add_input(value, name, None)
        return self._weights[id(value)].fake

    def add_input(self, real: Tensor, name: str, like: fakes.Layout | None) -> Input:
        """Its sizes are symbols if there is a layout to model them on."""
        fakes.check_supported(real, name)
        layout: tuple[Sequence[Any], Sequence[Any]] = (real.shape, real.stride())
        if like is not None:
            layout = fakes.symbolic_layout(real, like, name, self.shapes)
        fake = self._new_fake(*layout, real.dtype)
        raw = self._register(fake, input_name=name)
        if real.is_conj():
            fake = self._dispatch(aten._conj.default, (fake,), {})
        if real.is_neg():
            fake = self._dispatch(aten._neg_view.default, (fake,), {})
        if real.requires_grad:
            self.gradients.add_leaf(fake.requires_grad_())
        if isinstance(real, torch.nn.Parameter):
            vars(fake)["_is_param"] = True  # It makes `isinstance` say so.
        added = Input(len(self.inputs), real, raw, fake, self.view_of(fake))
        self.inputs.append(added)
        self.input_of_fake[id(fake)] = added
        return added

    def check_inputs(self) -> None:
        for given in self.inputs:
            self.gradients.refuse_recorded_write(given.fake)
            if given.fake.requires_grad != given.real.requires_grad or not same_layout(
                given.seen_as, self.view_of(given.fake)
            ):
                raise TraceError(
                    "The model changes the sizes, strides, storage or requires_grad of "
                    f"{given.raw.storage.input_name}."
                )

    def note_copy_or_view(self, source: Tensor, result: Tensor) -> None:
        """`reshape` and its kin copied where they might not have, had a late size been 1."""
        storages = {self.view_of(tensor).storage for tensor in (source, result)}
        for storage in storages if len(storages) > 1 else ():
            storage.is_a_view_if_one += filter(is_late, source.shape)

    def _new_fake(self, sizes: Sequence[Any], strides: Sequence[Any], dtype: torch.dtype) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes(), torch.inference_mode():
            meta = torch.empty_strided(sizes, strides, dtype=dtype, device="meta")
            return FakeTensor(self.fake_mode, meta, torch.device("cpu"))

    def _register(self, tensor: Tensor, input_name: str | None = None) -> View:
        fake = StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]
        storage = Storage(fake, input_name)
        self._storage_at[storage.fake.cdata] = storage
        if input_name is None:
            self.storages.append(storage)
        return self.view_of(tensor)

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        with self.unwatched, torch._C.DisableTorchFunction():
            if func is aten.lift_fresh.default:
                return self._lift(args[0])
            args = map_leaves(self.fake_of, args)
            kwargs = {
                name: map_leaves(self.fake_of, value) for name, value in (kwargs or {}).items()
            }
            result = self._dispatch(func, args, kwargs)
            self.gradients.follow(func, [args, list(kwargs.values())], result)
            return result

    def _lift(self, constant: Tensor) -> Tensor:
        """`torch.tensor` has made a real tensor, which each call must get afresh."""
        if isinstance(constant, FakeTensor):
            return constant
        source = self.view_of(self.fake_of(constant, "a constant"))
        # Made this way, a single number stays known to the trace, so code may branch on it.
        result: Tensor = aten.lift_fresh_copy.default(constant)
        results = [self._register(result)]
        if not constant.untyped_storage().resizable():
            results[0].storage.read_only_because = "a NumPy array"
        self.operations.append(Operation(aten.clone.default, [source, None], results=results))
        return result

    def _dispatch(self, func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func.namespace in ("prim", "profiler"):
            return func(*args, **kwargs)
        if self.shapes.pending_fresh_unbacked_symbols:
            args = settle_ones(func, args)
        if func in _LAZY_VIEWS:
            return self._copy_for_view(_LAZY_VIEWS[func], args, "a conjugate or negative view")
        if func is aten.as_strided.default and self._uses_absolute_offset(*args):
            return self._copy_for_view(aten.as_strided_copy.default, args, "as_strided's offset")
        if decomposition := find_decomposition(func, args, kwargs):
            with self:
                return decomposition(*args, **kwargs)
        if schemas.only_views(func):
            return self._view(func, args, kwargs)
        return self._record(func, args, kwargs)

    def _view(self, func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if (view := late_view(func, schemas.in_schema_order(func, args, kwargs))) is not None:
            return view
        unknowns = self.shapes.pending_fresh_unbacked_symbols
        count = len(unknowns)
        view = func(*args, **kwargs)
        if len(unknowns) == count:
            return view
        # torch has no formula for the view's layout.
        copying = getattr(aten, f"{func.overloadpacket.__name__}_copy")
        reason = "a view whose bounds depend on the data"
        return self._copy_for_view(getattr(copying, func._overloadname), args, reason)

    def _uses_absolute_offset(self, tensor: Tensor, *layout: object) -> bool:
        """A fake input starts at 0 in its storage, but the real one may not."""
        return len(layout) > 2 and self.view_of(tensor).storage.input_name is not None

    def _copy_for_view(self, func: OpOverload, args: Sequence[Any], reason: str) -> Tensor:
        """A copy is as good as a view for as long as neither side is written to."""
        result: Tensor = self._record(func, args, {})
        for tensor in (args[0], result):
            self.view_of(tensor).storage.read_only_because = reason
        return result

    def _record(self, func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arguments = schemas.in_schema_order(func, args, kwargs)
        operation = Operation(func, map_leaves(self._snapshot, arguments))
        written = {id(tensor): self.view_of(tensor) for tensor in schemas.written(func, arguments)}
        operation.written = list(written.values())
        for view in operation.written:
            if reason := view.storage.read_only_because:
                raise TraceError(f"{func} writes to a tensor that is also read through {reason}.")
            for size in view.storage.is_a_view_if_one:
                torch._check(size != 1)

        def adopt(made: Any) -> Any:
            described: Any = made if isinstance(made, _SYMBOLIC_NUMBERS) else None
            if isinstance(made, Tensor):
                if id(made) not in written:
                    made = self._with_own_storage(func, made)
                    described = self._register(made)
                elif not same_layout(written[id(made)], self.view_of(made)):
                    described = self._adopt_resized(func, made, written[id(made)])
            operation.results.append(described)
            return made

        # It brings in the shape functions that can take symbolic sizes.
        with enable_python_dispatcher():
            faked = func(*args, **kwargs)
        result = map_leaves(adopt, faked)
        if written:
            # Fake tensors remember their `item` and their count of nonzeros until this moves.
            self.fake_mode.epoch += 1
        # What is left, such as a question about a size, is answered by the trace alone.
        if written or not func._schema.returns or any(r is not None for r in operation.results):
            self.operations.append(operation)
        return result

    def _snapshot(self, value: Any) -> Any:
        return self.view_of(value) if isinstance(value, Tensor) else value

    def _with_own_storage(self, func: OpOverload, made: Tensor) -> Tensor:
        """A shape function may take a short cut, and give a view where the operator would copy."""
        if made.device.type != "cpu" or made.layout != torch.strided or made.is_quantized:
            raise TraceError(
                f"{func} makes a {made.dtype} tensor with layout {made.layout} on {made.device}; "
                "Nock runs only dense tensors on the CPU."
            )
        is_shared = made.untyped_storage()._cdata in self._storage_at
        if is_shared or str(made.storage_offset()) != "0" or made.is_conj() or made.is_neg():
            like = torch.empty_like(made)
            return self._new_fake(like.shape, like.stride(), like.dtype)
        return made

    def _adopt_resized(self, func: OpOverload, made: Tensor, before: View) -> View:
        if before.storage.input_name is not None or "0" not in map(str, before.sizes):
            raise TraceError(f"{func} resizes a tensor that is not new and empty.")
        return self._register(made)
