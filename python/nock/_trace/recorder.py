"""Records the operators that a model runs, while it runs on fake tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._export.utils import _compiling_state_context
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from nock._errors import TraceError
from nock._trace import fakes, schemas
from nock._trace.decompositions import find_decomposition
from nock._trace.lowering import find_lowering
from nock._trace.record import Operation, Storage, View, same_layout
from nock._trace.schemas import leaves, map_leaves

aten = torch.ops.aten

_LAZY_VIEWS = {
    aten._conj.default: aten._conj_physical.default,
    aten._neg_view.default: aten.neg.default,
}
_SYMBOLIC_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_ADDRESS_READERS = {
    "numpy",
    "__array__",
    "data_ptr",
    "const_data_ptr",
    "__dlpack__",
    "untyped_storage",
}


class Input(NamedTuple):
    real: Tensor
    raw: View
    """The bytes as they lie, before any lazy conjugation or negation."""
    fake: Tensor
    seen_as: View


class Recorder(TorchDispatchMode):
    """Real tensors that turn up, such as weights, become inputs. The model is never patched."""

    def __init__(self, fake_mode: FakeTensorMode, unwatched: AbstractContextManager[None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.fake_mode = fake_mode
        self.unwatched = unwatched
        self.operations: list[Operation] = []
        self.inputs: dict[int, Input] = {}
        """By the identity of the real tensor, in order."""
        self.input_of_fake: dict[int, Input] = {}
        # These hold what they are keyed by, so that no identity is used twice.
        self._storages: dict[int, tuple[Storage, Tensor]] = {}
        self._differentiable: dict[int, Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The default would import all of Dynamo.

    def needs_gradient(self, tensor: Tensor) -> bool:
        return id(tensor) in self._differentiable

    def view_of(self, tensor: Tensor) -> View:
        known = self._storages.get(tensor.untyped_storage()._cdata)
        if known is None:
            raise TraceError("The model made a tensor in a way that bypasses torch's dispatcher.")
        return View(
            known[0], tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        )

    def fake_of(self, value: Any, name: str | None = None, symbolic: bool = False) -> Any:
        """The stand-in for a real tensor. Anything else is returned as it is."""
        if not isinstance(value, Tensor) or isinstance(value, FakeTensor):
            return value
        if torch._C._functorch.is_functorch_wrapped_tensor(value):
            return value  # `vmap` unwraps it before an operator runs.
        if id(value) not in self.inputs:
            with torch._C.DisableTorchFunction():
                self._add_input(value, name or "a tensor of the model", symbolic)
        return self.inputs[id(value)].fake

    def _add_input(self, real: Tensor, name: str, symbolic: bool) -> None:
        fakes.check_supported(real, name)
        layout: tuple[Sequence[Any], Sequence[Any]] = (real.shape, real.stride())
        if symbolic:
            assert self.fake_mode.shape_env is not None
            layout = fakes.symbolic_layout(real, name, self.fake_mode.shape_env)
        fake = self._new_fake(*layout, real.dtype)
        raw = self._register(fake, Storage(input_name=name))
        if real.is_conj():
            fake = self._dispatch(aten._conj.default, (fake,), {})
        if real.is_neg():
            fake = self._dispatch(aten._neg_view.default, (fake,), {})
        if real.requires_grad:
            self._differentiable[id(fake)] = fake.requires_grad_()
        self.inputs[id(real)] = self.input_of_fake[id(fake)] = Input(
            real, raw, fake, self.view_of(fake)
        )

    def _new_fake(self, sizes: Sequence[Any], strides: Sequence[Any], dtype: torch.dtype) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes(), torch.inference_mode():
            meta = torch.empty_strided(sizes, strides, dtype=dtype, device="meta")
            return FakeTensor(self.fake_mode, meta, torch.device("cpu"))

    def _register(self, tensor: Tensor, storage: Storage) -> View:
        self._storages[tensor.untyped_storage()._cdata] = storage, tensor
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
            if torch.is_grad_enabled() and schemas.passes_gradients(func):
                self._follow_gradient([args, list(kwargs.values())], result)
            return result

    def _follow_gradient(self, operands: Any, result: Any) -> None:
        if any(map(self.needs_gradient, leaves(operands))):
            for made in leaves(result):
                if isinstance(made, Tensor) and (made.is_floating_point() or made.is_complex()):
                    self._differentiable[id(made)] = made

    def _lift(self, constant: Tensor) -> Tensor:
        """`torch.tensor` has made a real tensor, which each call must get afresh."""
        if isinstance(constant, FakeTensor):
            return constant
        source = self.view_of(self.fake_of(constant, "a constant"))
        # Made this way, a single number stays known to the trace, so code may branch on it.
        result: Tensor = aten.lift_fresh_copy.default(constant)
        is_borrowed = not constant.untyped_storage().resizable()
        storage = Storage(read_only_because="a NumPy array" if is_borrowed else None)
        results = [self._register(result, storage)]
        self.operations.append(Operation(aten.clone.default, [source, None], results=results))
        return result

    def _dispatch(self, func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func.namespace in ("prim", "profiler"):
            return func(*args, **kwargs)
        if func in _LAZY_VIEWS:
            return self._copy_for_view(_LAZY_VIEWS[func], args, "a conjugate or negative view")
        if func is aten.as_strided.default and self._uses_absolute_offset(*args):
            return self._copy_for_view(aten.as_strided_copy.default, args, "as_strided's offset")
        if find_lowering(func) is None and (
            decomposition := find_decomposition(func, args, kwargs)
        ):
            with self:
                return decomposition(*args, **kwargs)
        if schemas.only_views(func):
            return self._view(func, args, kwargs)
        return self._record(func, args, kwargs)

    def _view(self, func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        assert self.fake_mode.shape_env is not None
        unknowns = self.fake_mode.shape_env.pending_fresh_unbacked_symbols
        count = len(unknowns)
        view = func(*args, **kwargs)
        if len(unknowns) == count:
            return view
        # As for `x[:n]` where the data gives `n`, torch has no formula for the view's layout.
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

        def adopt(made: Any) -> Any:
            described: Any = made if isinstance(made, _SYMBOLIC_NUMBERS) else None
            if isinstance(made, Tensor):
                if id(made) not in written:
                    made = self._with_own_storage(func, made)
                    described = self._register(made, Storage())
                elif not same_layout(written[id(made)], self.view_of(made)):
                    described = self._adopt_resized(func, made, written[id(made)])
            operation.results.append(described)
            return made

        result = map_leaves(adopt, func(*args, **kwargs))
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
        is_shared = made.untyped_storage()._cdata in self._storages
        if is_shared or str(made.storage_offset()) != "0" or made.is_conj() or made.is_neg():
            like = torch.empty_like(made)
            return self._new_fake(like.shape, like.stride(), like.dtype)
        return made

    def _adopt_resized(self, func: OpOverload, made: Tensor, before: View) -> View:
        if before.storage.input_name is not None or "0" not in map(str, before.sizes):
            raise TraceError(f"{func} resizes a tensor that is not new and empty.")
        return self._register(made, Storage())


class _RealTensorCatcher(TorchFunctionMode):
    """Some functions read a tensor without dispatching, as `tolist` and `shape` do. They must get
    its fake, or the values and sizes of today would be fixed in the graph."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        recorder = self._recorder
        with recorder.unwatched:
            name = getattr(func, "__name__", "")
            faked = map_leaves(recorder.fake_of, args)
            kwargs = {
                key: map_leaves(recorder.fake_of, value) for key, value in (kwargs or {}).items()
            }
            if name in _ADDRESS_READERS or (
                name == "storage_offset" and recorder.view_of(faked[0]).storage.input_name
            ):
                raise TraceError(f"The model calls Tensor.{name}, which a graph cannot stand for.")
        result = faked[0].tolist() if name == "tolist" else func(*faked, **kwargs)
        # `self.count += 1` must put the same object back.
        return args[0] if args and result is faked[0] else result


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    # In inference mode, operators such as `linear` arrive whole.
    grad_mode = torch.is_grad_enabled()
    with (
        torch.inference_mode(),
        torch.set_grad_enabled(grad_mode),
        # Libraries ask `torch.compiler.is_exporting` before short cuts that branch on data.
        _compiling_state_context(),
        recorder.fake_mode,
        recorder,
        _RealTensorCatcher(recorder),
    ):
        yield
