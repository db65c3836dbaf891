"""Catches what a model does with its fake tensors that dispatches no operator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from nock._errors import TraceError
from nock._trace.disguise import disguised_numbers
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


def _eager_kernel(operator: torch._ops.HigherOrderOperator) -> Callable[..., Any]:
    """In eager, `cond`, `while_loop` and their kin are Python that calls their functions, which can
    be traced as any other. This copy of it does not mind that a dispatch mode is on."""
    kernel = operator.py_kernels.get(torch._C.DispatchKey.CompositeExplicitAutograd)
    if not isinstance(kernel, FunctionType):
        raise TraceError(f"The operator {operator} has no form that Nock can trace.")
    names = kernel.__globals__ | {"_get_current_dispatch_mode": lambda: None}
    copy = FunctionType(kernel.__code__, names, None, kernel.__defaults__, kernel.__closure__)
    copy.__kwdefaults__ = kernel.__kwdefaults__
    return copy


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
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return _eager_kernel(func)(*args, **kwargs)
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
        disguised_numbers(recorder.shapes, interceptor.errors),
    ):
        yield interceptor
