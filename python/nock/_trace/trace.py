"""Traces one call: its graph, the guard on its Python state, and the recipe for its result."""

import contextlib
import inspect
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from nock import _native
from nock._errors import TraceError
from nock._state import StateWatch
from nock._trace import containers
from nock._trace.branches import Branch, Cut, Resumption
from nock._trace.decisions import DecidingShapeEnv, Undecided
from nock._trace.fakes import Layout
from nock._trace.interception import recording
from nock._trace.lower import GraphMaker
from nock._trace.numbers import SymbolicNumbers
from nock._trace.recorder import Input, Recorder
from nock._trace.results import Recipe, Step
from nock._trace.values import graph_type

# What a trace changes in torch, such as its loggers, belongs to the whole process.
_ONE_TRACE_AT_A_TIME = threading.RLock()
os.register_at_fork(
    before=_ONE_TRACE_AT_A_TIME.acquire,
    after_in_parent=_ONE_TRACE_AT_A_TIME.release,
    after_in_child=_ONE_TRACE_AT_A_TIME.release,
)
_NOISY_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.symbolic_shapes",
    "torch.fx.experimental.recording",
)
_NEEDS_VALUES = (GuardOnDataDependentSymNode, fake_tensor.DataDependentOutputException)
_NEEDS_SHAPES = (fake_tensor.UnsupportedOperatorException, fake_tensor.DynamicOutputShapeException)


class Call(NamedTuple):
    function: Callable[..., object]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]
    """All those in the arguments. They are a graph's first inputs. Then come the symbolic numbers,
    what an earlier graph hands over, and the weights."""
    symbolic_numbers: list[int]
    after: Resumption | None

    def named_arguments(self) -> dict[str, Any]:
        try:
            signature = inspect.signature(getattr(self.function, "forward", self.function))
            return dict(signature.bind(*self.args, **self.kwargs).arguments)
        except (TypeError, ValueError):
            return {f"argument {at}": value for at, value in enumerate(self.args)} | self.kwargs


class Trace(NamedTuple):
    graph: _native.Graph
    signature: str
    guard: _native.StateGuard
    weight_words: list[int]
    recipe: list[Step]
    result_step: int
    branch: Branch | None
    """Set if the graph ends before the call does. There is no recipe then."""


def trace(call: Call) -> Trace:
    layouts: Sequence[Layout] | None = [(t.shape, t.stride()) for t in call.tensors]
    if call.after is not None:
        layouts = call.after.branch.layouts
    with _ONE_TRACE_AT_A_TIME, _explained_errors():
        if layouts is None:
            return _Tracer(call, None).trace()
        try:
            return _Tracer(call, layouts).trace()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
        # Some code needs real integers. And if the call itself is at fault, the error now has its
        # real sizes in it.
        fixed = _Tracer(call, None).trace()
        return fixed._replace(signature=f"{fixed.signature} (symbolic sizes gave {cause})")


@contextlib.contextmanager
def _explained_errors() -> Iterator[None]:
    """Keeps torch from logging each error that it raises, and rewords those about tracing."""
    loggers = [logger for logger in map(logging.getLogger, _NOISY_LOGGERS) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    except _NEEDS_VALUES as error:
        raise TraceError(
            "The model needs a value from a tensor as a plain Python number, as math.sqrt, "
            "torch.equal and printing do. Use a torch function that gives a tensor, or move that "
            "code outside nock.compile. The traceback above shows the line."
        ) from error
    except _NEEDS_SHAPES as error:
        refusal = error.__context__
        if isinstance(refusal, NotImplementedError) and "meta" not in str(refusal).lower():
            raise refusal from None  # The operator's own complaint about its arguments.
        raise TraceError(
            f"torch cannot tell the sizes that {error.func} returns without running it. "
            "Give it a shape function with torch.library.register_fake."
        ) from error
    finally:
        for logger in loggers:
            logger.disabled = False


class _Tracer:
    """One attempt. Without `layouts` to model symbols on, it uses the real sizes."""

    def __init__(self, call: Call, layouts: Sequence[Layout] | None) -> None:
        self._call = call
        self._layouts = layouts
        self._arguments: dict[int, Input] = {}
        self._named = call.named_arguments()
        held = containers.leaves([call.args, call.kwargs, [vars(t) for t in call.tensors]])
        objects = [o for o in held if not isinstance(o, Tensor) and not containers.is_value(o)]
        self._watch = StateWatch(call.function, objects)
        after = call.after
        self._shapes = DecidingShapeEnv((*after.branch.answers, after.answer) if after else ())
        self._recorder = Recorder(self._shapes, self._watch.paused())
        self._cut = Cut(self._recorder, self._shapes, after)
        self._numbers = SymbolicNumbers(call.symbolic_numbers, self._shapes, layouts is None)
        between = len(call.symbolic_numbers) + (len(after.byte_counts) if after else 0)
        self._recipe = Recipe(
            self._recorder, self._watch.is_preexisting, len(call.tensors), between
        )

    def trace(self) -> Trace:
        result_step = self._run()
        maker = GraphMaker(self._shapes)
        inputs = self._recorder.inputs
        arguments, weights = inputs[: len(self._call.tensors)], inputs[len(self._call.tensors) :]
        self._recorder.check_inputs()
        for given in arguments:
            maker.add_input(given.raw)
        self._numbers.add_inputs(maker)
        self._cut.add_handed_inputs(maker)
        for given in weights:
            maker.add_input(given.raw)
        self._cut.add_operations(maker)
        branch = None
        if self._shapes.question is not None:
            branch = self._cut.hand_over(maker, self._layouts)
        for output in self._recipe.outputs:
            maker.add_output(output)
        maker.sizes.require_guards(self._cut.open_assumptions())

        guard = self._watch.guard(given.real for given in weights)
        words = [word for given in weights for word in _native.describe_tensor(given.real)]
        signature = self._signature(maker)
        return Trace(maker.graph, signature, guard, words, self._recipe.steps, result_step, branch)

    def _fake_arguments(self) -> Any:
        names = {
            id(leaf): name if leaf is argument else f"a tensor in {name}"
            for name, argument in reversed(self._named.items())
            for leaf in containers.leaves(argument)
        }
        for position, tensor in enumerate(self._call.tensors):
            # A parameter is a weight even when it is passed in, and code for fixed sizes is faster.
            is_weight = isinstance(tensor, torch.nn.Parameter)
            like = None if self._layouts is None or is_weight else self._layouts[position]
            name = names.get(id(tensor), "an attribute of an argument")
            self._arguments[id(tensor)] = self._recorder.add_input(tensor, name, like)

        def fake_of(leaf: object) -> object:
            return self._arguments[id(leaf)].fake if isinstance(leaf, Tensor) else leaf

        for given in self._arguments.values():
            vars(given.fake).update(containers.substitute(vars(given.real), fake_of))
        arguments = self._call.args, self._call.kwargs
        return containers.substitute(
            arguments, lambda leaf: self._numbers.substitute(fake_of(leaf))
        )

    def _run(self) -> int:
        """Runs the model, and returns the step of the recipe that makes its result."""
        with recording(self._recorder) as interceptor:
            with torch._C.DisableTorchFunction():
                args, kwargs = self._fake_arguments()
            before = containers.snapshot((args, kwargs))
            try:
                with self._watch:
                    result = self._call.function(*args, **kwargs)
            except (Undecided, Exception):
                # Whatever the model did about being stopped is no part of it.
                if self._shapes.question is None:
                    raise
            has_symbols = self._layouts is not None or self._call.symbolic_numbers
            if has_symbols and self._watch.compares_number_types:
                raise TraceError("The model compares type(...) with int or float.")
            for error in interceptor.errors:
                is_from_tracing = isinstance(error, (TraceError, *_NEEDS_VALUES, *_NEEDS_SHAPES))
                if is_from_tracing or self._layouts is not None:
                    raise error
            if self._shapes.question is not None:
                return 0
            if containers.snapshot((args, kwargs)) != before:
                raise TraceError(
                    "The model changes a list, dict or record that it was given. "
                    "Return a new one instead."
                )
            with torch._C.DisableTorchFunction():
                result_step = self._recipe.add(result)
                if self._watch.written:
                    self._recipe.add(list(self._watch.written))
            return result_step

    def _signature(self, maker: GraphMaker) -> str:
        def show(leaf: object) -> str:
            if not isinstance(leaf, Tensor):
                return repr(leaf) if containers.is_value(leaf) else f"<{type(leaf).__name__}>"
            sizes = maker.value_of(self._arguments[id(leaf)].raw).sizes
            return f"{graph_type(leaf.dtype)}{sizes}"

        shown = ", ".join(
            f"{name}: {' '.join(map(show, containers.leaves(argument)))}"
            for name, argument in self._named.items()
        )
        count = len(self._call.symbolic_numbers)
        return f"{shown} ({count} of the numbers may change)" if count else shown
