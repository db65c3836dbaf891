"""Watches one call, and makes the guard for what it depended on."""

import functools
import gc
import types
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Self

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._pytree import tree_leaves

from nock._errors import TraceError
from nock._native import FrameHook, StateGuard
from nock._state import kinds
from nock._state.frames import REPORTED_BUILTINS, FrameListener
from nock._state.places import MISSING, Table, Write
from nock._state.walk import Walk

_LRU_CACHE = type(functools.cache(abs))


class StateWatch:
    """Records the state that one call of `function`, on this thread, reads and writes.

    Leaving the `with` block undoes the writes, and raises `TraceError` if one cannot be replayed.
    A watch keeps all that it saw alive, weights included, so drop it once it has made its guard.
    """

    def __init__(self, function: Callable[..., object], extra_roots: Iterable[object] = ()) -> None:
        self.written: list[object] = []
        """The values that the call stored in state, in the order that `replay` takes them."""
        self._roots: list[tuple[object, str]] = [(function, "self")]
        self._roots += [(root, f"<{type(root).__name__} argument>") for root in extra_roots]
        self._walk = Walk()
        self._listener = FrameListener(self._walk)
        self._hook = FrameHook(REPORTED_BUILTINS)
        self._writes: list[Write] = []
        self._by_identity: list[torch.Tensor] = []

    def __enter__(self) -> Self:
        for root, label in self._roots:
            self._walk.reach(root, label)
        self._walk.finish()
        self._hook.start(self._listener)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: types.TracebackType | None,
    ) -> None:
        was_watching = self._listener.last_code is StateWatch.__exit__.__code__
        # The traced code may have caught what the listener raised, and gone on half watched.
        refusal = self._hook.stop()
        if not was_watching:
            refusal = refusal or TraceError(
                "The model could not be watched while it was traced. Do not start or stop a "
                "profiler inside it, and do not make its first call from a debugger's prompt."
            )
        for place in self._walk.places:
            try:
                self._writes += place.undo(self._walk.anywhere)
            except TraceError as refused:
                refusal = refusal or refused
        for node in self._walk.nodes.values():
            if isinstance(node.value, _LRU_CACHE) and _holds_fake(node.value):
                node.value.cache_clear()
        self.written = [write.value for write in self._writes if write.value is not MISSING]
        if refusal and error is None:
            raise refusal

    def paused(self) -> AbstractContextManager[None]:
        """Nothing that runs inside is watched. Pauses nest."""
        return self._hook

    @property
    def compares_number_types(self) -> bool:
        """Whether code that ran could tell a symbolic number from a plain one."""
        return self._listener.compares_number_types

    def is_preexisting(self, value: object) -> bool:
        """Whether `value` was in the state before the call, so that a replay may use it as it is.

        A tuple that holds tensors is not, because its slot may come to hold another.
        """
        if id(value) not in self._walk.nodes or (isinstance(value, tuple) and _has_tensor(value)):
            return False
        if isinstance(value, torch.Tensor):
            self._by_identity.append(value)
        return True

    def guard(self, tensors: Iterable[torch.Tensor]) -> StateGuard:
        """`tensors` are all the real tensors whose data, sizes or type the trace relied on."""
        used = list(tensors)
        used_ids = set(map(id, used))
        pinned = self._walk.pinned + [t for t in self._by_identity if id(t) not in used_ids]
        for node in self._walk.nodes.values():
            # Another tensor in the same slot would not have this one's Python attributes.
            if issubclass(type(node.value), torch.Tensor) and any(
                isinstance(table, Table) and table.is_needed() for table in node.namespaces
            ):
                pinned.append(node.value)
        guard = StateGuard(torch.Tensor, kinds.value_types())
        anywhere = frozenset(self._walk.anywhere)
        for place in self._walk.places:
            place.expect(guard, anywhere)
        guard.finish(used, pinned, self._writes)
        return guard


def _has_tensor(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_tensor, value))
    return isinstance(value, torch.Tensor)


def _holds_fake(cache: object) -> bool:
    """A cache's entries cannot be listed or removed one by one, but the collector can see them."""
    traced = (FakeTensor, torch.SymInt, torch.SymFloat, torch.SymBool)
    return any(isinstance(leaf, traced) for leaf in tree_leaves(gc.get_referents(cache)))
