"""Catches what a model does with its fake tensors and sizes that dispatches no operator."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from nock._errors import TraceError
from nock._state.libraries import is_library_namespace
from nock._trace.recorder import Recorder
from nock._trace.schemas import map_leaves

_REFUSED = {
    "numpy",
    "__array__",
    "data_ptr",
    "const_data_ptr",
    "__dlpack__",
    "untyped_storage",
    "grad",
    "backward",
}
_COPIES_OR_VIEWS = {"contiguous", "reshape", "reshape_as", "flatten", "ravel"}
_PLAIN_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class Interceptor(TorchFunctionMode):
    """Some functions read a tensor without dispatching, as `tolist` and `shape` do. They must get
    its fake, or the values and sizes of today would be fixed in the graph."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.errors: list[Exception] = []
        """All that torch's functions raised. The model may have caught one that eager would not."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        try:
            return self._call(func, args, kwargs or {})
        except Exception as error:
            self.errors.append(error)
            raise

    def _call(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        recorder = self._recorder
        with recorder.unwatched:
            name = getattr(func, "__name__", "")
            faked = map_leaves(recorder.fake_of, args)
            kwargs = {key: map_leaves(recorder.fake_of, value) for key, value in kwargs.items()}
            if name in _REFUSED or (
                name == "storage_offset" and recorder.view_of(faked[0]).storage.input_name
            ):
                raise TraceError(f"The model calls {name}(), which a graph cannot stand for.")
        if func is torch.ops.higher_order.cond:
            condition, if_true, if_false, operands = args
            with self:
                return (if_true if condition else if_false)(*operands)
        if name == "tolist":
            return faked[0].tolist()
        if name == "__deepcopy__":
            return faked[0].detach().clone()
        result = func(*faked, **kwargs)
        if name in _COPIES_OR_VIEWS and all(isinstance(t, FakeTensor) for t in (faked[0], result)):
            with recorder.unwatched:
                recorder.note_copy_or_view(faked[0], result)
        # `self.count += 1` must put the same object back.
        return args[0] if args and result is faked[0] else result


@contextmanager
def _replaced(owner: type, name: str, replacement: object) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        delattr(owner, name) if original is None else setattr(owner, name, original)


@contextmanager
def _disguised(symbolic: type, plain: type, errors: list[Exception]) -> Iterator[None]:
    """To the model's own code on this thread, a symbolic number is a plain one: `isinstance` says
    so, and printing or hashing it fixes its value, with a guard."""
    thread = threading.get_ident()

    def model_is_calling() -> bool:
        caller = sys._getframe(2).f_globals
        is_torch = str(caller.get("__name__")).startswith("torch.")
        return threading.get_ident() == thread and not (is_torch or is_library_namespace(caller))

    def attribute(number: object, name: str) -> Any:
        if name == "__class__" and model_is_calling():
            return plain
        return object.__getattribute__(number, name)

    def by_value(name: str) -> Callable[..., Any]:
        original = getattr(symbolic, name)

        def method(number: Any, *args: Any) -> Any:
            if not model_is_calling():
                return original(number, *args)
            try:
                return getattr(plain(number), name)(*args)
            except Exception as error:
                errors.append(error)
                raise

        return method

    methods = {name: by_value(name) for name in ("__repr__", "__str__", "__format__", "__hash__")}
    with ExitStack() as patches:
        for name, method in (methods | {"__getattribute__": attribute}).items():
            patches.enter_context(_replaced(symbolic, name, method))
        yield


@contextmanager
def recording(recorder: Recorder) -> Iterator[Interceptor]:
    grad_mode = torch.is_grad_enabled()
    interceptor = Interceptor(recorder)
    with (
        # In inference mode, operators such as `linear` arrive whole.
        torch.inference_mode(),
        torch.set_grad_enabled(grad_mode),
        # Libraries ask `torch.compiler.is_exporting` before short cuts that branch on data.
        _compiling_state_context(),
        # `torch.cond` calls `torch.compile`, and so may the model.
        torch.compiler.set_stance("force_eager"),
        recorder.fake_mode,
        recorder,
        interceptor,
        ExitStack() as disguises,
    ):
        for symbolic, plain in _PLAIN_TYPES.items():
            disguises.enter_context(_disguised(symbolic, plain, interceptor.errors))
        yield interceptor
