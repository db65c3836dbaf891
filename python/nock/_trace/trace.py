"""Traces one call: its graph, the guard on its Python state, and the recipe for its result."""

import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from nock import _native
from nock._errors import TraceError
from nock._state import StateWatch
from nock._trace import containers, fakes
from nock._trace.lower import GraphMaker
from nock._trace.record import same_layout
from nock._trace.recorder import Recorder, recording
from nock._trace.results import Recipe, Step
from nock._trace.values import graph_type

# torch's flags and loggers, which a trace sets, belong to the whole process.
_ONE_TRACE_AT_A_TIME = threading.RLock()
_NOISY_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.symbolic_shapes",
    "torch.fx.experimental.recording",
)


class Trace(NamedTuple):
    graph: _native.Graph
    signature: str
    guard: _native.StateGuard
    weight_words: list[int]
    recipe: list[Step]
    result_step: int


def trace(
    function: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    tensors: list[Tensor],
) -> Trace:
    """`tensors`, all those in the arguments, are the graph's first inputs. The weights follow."""
    with _ONE_TRACE_AT_A_TIME, _explained_errors():
        try:
            return _trace(function, args, kwargs, tensors, symbolic=True)
        except Exception as error:
            logging.getLogger("nock").debug("Tracing with symbolic sizes failed", exc_info=error)
        # Some code needs real integers. And if the call itself is at fault, the error now has its
        # real sizes in it.
        return _trace(function, args, kwargs, tensors, symbolic=False)


@contextmanager
def _explained_errors() -> Iterator[None]:
    """Keeps torch from logging each error that it raises, and rewords those about tracing."""
    loggers = [logger for logger in map(logging.getLogger, _NOISY_LOGGERS) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    except (GuardOnDataDependentSymNode, fake_tensor.DataDependentOutputException) as error:
        raise TraceError(
            "The model's Python code depends on the values in a tensor, as in `if x.sum() > 0`. "
            "Use torch.where, or move that code outside nock.compile. The traceback above shows "
            "the line."
        ) from error
    except (
        fake_tensor.UnsupportedOperatorException,
        fake_tensor.DynamicOutputShapeException,
    ) as error:
        raise TraceError(
            f"torch cannot tell the sizes that {error.func} returns without running it. "
            "Give it a shape function with torch.library.register_fake."
        ) from error
    finally:
        for logger in loggers:
            logger.disabled = False


def _named_arguments(
    function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        signature = inspect.signature(getattr(function, "forward", function))
        return dict(signature.bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {f"argument {position}": value for position, value in enumerate(args)} | kwargs


def _trace(
    function: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    tensors: list[Tensor],
    symbolic: bool,
) -> Trace:
    named = _named_arguments(function, args, kwargs)
    names: dict[int, str] = {}
    objects: list[object] = []
    for name, argument in named.items():
        for leaf in containers.leaves(argument):
            names.setdefault(id(leaf), name if leaf is argument else f"a tensor in {name}")
            if not isinstance(leaf, Tensor) and not containers.is_value(leaf):
                objects.append(leaf)

    watch = StateWatch(function, objects)
    recorder = Recorder(fakes.new_fake_mode(), watch.paused())
    with recording(recorder):
        with torch._C.DisableTorchFunction():
            for tensor in tensors:
                recorder.fake_of(tensor, names[id(tensor)], symbolic)
        fake_args, fake_kwargs = containers.substitute((args, kwargs), recorder.fake_of)
        before = containers.snapshot((fake_args, fake_kwargs))
        with watch:
            result = function(*fake_args, **fake_kwargs)
        with torch._C.DisableTorchFunction():
            recipe = Recipe(recorder, watch.is_preexisting)
            result_step = recipe.add(result)
            if watch.written:
                recipe.add(list(watch.written))
    if containers.snapshot((fake_args, fake_kwargs)) != before:
        raise TraceError(
            "The model changes a list, dict or record that it was given. Return a new one instead."
        )

    assert recorder.fake_mode.shape_env is not None
    maker = GraphMaker(recorder.fake_mode.shape_env)
    for given in recorder.inputs.values():
        if not same_layout(given.seen_as, recorder.view_of(given.fake)):
            name = str(given.raw.storage.input_name)
            raise TraceError(f"The model changes the sizes, strides or storage of {name}.")
        maker.add_input(given.raw)
    maker.add_operations(recorder.operations)
    for output in recipe.outputs:
        maker.add_output(output)
    maker.sizes.require_guards()

    def show(leaf: object) -> str:
        if not isinstance(leaf, Tensor):
            return repr(leaf) if containers.is_value(leaf) else f"<{type(leaf).__name__}>"
        return f"{graph_type(leaf.dtype)}{maker.value_of(recorder.inputs[id(leaf)].raw).sizes}"

    signature = ", ".join(
        f"{name}: {' '.join(map(show, containers.leaves(argument)))}"
        for name, argument in named.items()
    )
    weights = [given.real for given in recorder.inputs.values()][len(tensors) :]
    words = [word for weight in weights for word in _native.describe_tensor(weight)]
    return Trace(maker.graph, signature, watch.guard(weights), words, recipe.steps, result_step)
