"""Snapshots of the containers that a trace can reach: one class for each kind of storage."""

import copy
import pickle
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from nock._errors import TraceError
from nock._native import StateGuard, apply_state_writes, read_state_field
from nock._native import StateWriteKind as Kind
from nock._state.uses import ANY_NAME, APPEND, CHANGE, LOAD, MUTATE, PUT, READ, STORE

MISSING = object()
LARGEST_ARRAY_BYTES = 1 << 20

# Python adds these to classes and modules on its own.
_BOOKKEEPING = ("__slotnames__", "__warningregistry__", "__annotations__")


class Write(NamedTuple):
    kind: Kind
    container: object
    key: object = None
    value: object = MISSING


def _perform(writes: list[Write]) -> None:
    apply_state_writes(writes, [write.value for write in writes if write.value is not MISSING])


class Place:
    """A container as it was before the traced code could write to it."""

    def __init__(self, label: str) -> None:
        self.label = label

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        """Takes back the changes that the traced code could have made, and returns them.

        Any other change is another thread's, and stays. `anywhere` has the attributes that the
        code took of objects it did not name.
        """
        raise NotImplementedError

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        """Adds what the trace depended on to `guard`."""


class Namespace(Place):
    """A place whose entries are used one by one."""

    def __init__(self, label: str, before: dict[Any, object]) -> None:
        super().__init__(label)
        self.before = before
        self.uses: dict[Any, int] = {}
        self.written: set[object] = set()
        self.is_attributes = False
        """Whether a name taken of an unknown object may be taken of this."""
        self.is_library = False
        self.is_incidental = False
        """Not worth a word of the guard as yet: a tensor's dict, a function that has not run."""

    def name(self, key: object) -> str:
        return f"{self.label}.{key}"

    def use_of(self, key: object) -> int:
        return self.uses.get(key, 0) | self.uses.get(ANY_NAME, 0)

    def is_guarded(self, key: object) -> bool:
        # A store that changed nothing is not seen, so not replayed. It must go on changing nothing.
        use = self.use_of(key)
        return bool(use & LOAD or (use and key not in self.written))


class Table(Namespace):
    """A dict. `container` is what writes go to: the dict, its class or its `threading.local`."""

    def __init__(self, label: str, storage: dict[Any, object], container: object, *, dotted: bool):
        super().__init__(label, _entries(storage))
        self.storage, self.container, self.dotted = storage, container, dotted
        self.is_volatile = False
        """Whether it is guarded as it is after the trace: tracing toggles torch's own globals."""

    def name(self, key: object) -> str:
        if self.dotted:
            return super().name(key)
        return f"{self.label}[{repr(key) if type(key) in (str, int) else '...'}]"

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        now = _entries(self.storage)
        if _identical(self.before, now) and _identical(self.before.values(), now.values()):
            return []
        for key in now.keys() - self.before.keys():
            if self.dotted and key in _BOOKKEEPING:
                self.before[key] = now[key]
            elif self.is_attributes and key in anywhere:
                self.uses[key] = self.uses.get(key, 0) | anywhere[key]
        writes = [write for write in self._edits(self.before, now) if self._may_store(write.key)]
        self.written = {write.key for write in writes}
        if writes:
            others = {key: value for key, value in now.items() if key not in self.written}
            kept = {k: v for k, v in self.before.items() if k in self.written or k in now}
            _perform(self._edits(now, kept | others))
        for key in self.written:
            if key not in self.before and _is_traced(key):
                raise TraceError(
                    f"The model adds a key made of a traced value to {self.label}, which cannot "
                    "be replayed. Use a key that is the same on every call."
                )
        return writes

    def _may_store(self, key: object) -> bool:
        return bool(self.use_of(key) & STORE)

    def _edits(self, old: dict[Any, object], new: dict[Any, object]) -> list[Write]:
        """The writes that turn `old` into `new`, order included."""
        positions = {key: position for position, key in enumerate(old)}
        edits = [Write(Kind.DELETE_ITEM, self.container, key) for key in old if key not in new]
        last = -1
        for key, value in new.items():
            position = positions.get(key, -1)
            in_order = position > last
            last = position if in_order else len(old)
            if position >= 0 and not in_order:
                edits.append(Write(Kind.DELETE_ITEM, self.container, key))
            if not in_order or value is not old[key]:
                edits.append(Write(Kind.SET_ITEM, self.container, key, value))
        return edits

    def is_needed(self) -> bool:
        if self.is_incidental:
            return bool(self.written) or any(map(self.use_of, self.before))
        return self.is_attributes or bool(self.uses)

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        if not self.is_needed():
            return
        checked = self.storage if isinstance(self.container, type) else self.container
        before = _entries(self.storage) if self.is_volatile else self.before
        if self.uses.get(ANY_NAME, 0) & LOAD:
            guard.expect_mapping(checked, self.label, self.dotted, before)
            return
        keys = [*self.uses, *before] if ANY_NAME in self.uses else self.uses
        guarded = [key for key in keys if key is not ANY_NAME and self.is_guarded(key)]
        entries = {key: before[key] for key in guarded if key in before}
        absent = [key for key in guarded if key not in before]
        shared = anywhere if self.is_attributes else frozenset()
        exempt = shared.intersection([*self.uses, *before])
        guard.expect_entries(checked, self.label, self.dotted, entries, absent, shared, exempt)


class Fields(Namespace):
    """What an object keeps outside its dict: its class, its slots, a function's code."""

    def __init__(self, label: str, owner: object, fields: dict[str, object]) -> None:
        self.owner, self.fields = owner, fields
        super().__init__(label, self._read())

    def _read(self) -> dict[str, object]:
        found = {name: read_state_field(self.owner, field) for name, field in self.fields.items()}
        return {name: value[0] if value else MISSING for name, value in found.items()}

    def name(self, key: object) -> str:
        return self.label if key == "cell_contents" else super().name(key)

    def _write(self, name: str, value: object) -> Write:
        descriptor = self.fields[name]
        if isinstance(descriptor, str):
            classes = reversed(type(self.owner).__mro__)
            descriptor = next(vars(cls)[name] for cls in classes if name in vars(cls))
        kind = Kind.DELETE_FIELD if value is MISSING else Kind.SET_FIELD
        return Write(kind, self.owner, descriptor, value)

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        stored = [name for name in self.fields if self.use_of(name) & STORE and name != "__mro__"]
        now = self._read() if stored else {}
        changed = [name for name in stored if now[name] is not self.before[name]]
        self.written = set(changed)
        _perform([self._write(name, self.before[name]) for name in changed])
        return [self._write(name, now[name]) for name in changed]

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        if self.is_incidental:
            return
        for name, value in self.before.items():
            if self.is_guarded(name):
                expected = () if value is MISSING else (value,)
                guard.expect_field(self.owner, self.name(name), self.fields[name], expected)


class Collection(Place):
    """A place whose contents are used as a whole."""

    def __init__(self, label: str, container: Any) -> None:
        super().__init__(label)
        self.container = container
        self.before: list[object] = []
        self.use = 0


class Sequence(Collection):
    """A list or a deque."""

    def __init__(self, label: str, container: list[object] | deque[object]) -> None:
        super().__init__(label, container)
        self.base: Any = list if isinstance(container, list) else deque
        self.before = list(self.base.__iter__(self.container))
        self.appended: list[int] = []
        """Where the tracing thread appended. Other threads may have appended in between."""

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        if not self.use & MUTATE:
            return []
        before, now = self.before, list(self.base.__iter__(self.container))
        if self.use & MUTATE == APPEND and self.base is list:
            added = [index for index in self.appended if index < len(now)]
        elif _identical(before, now[: len(before)]):
            added = list(range(len(before), len(now)))
        else:
            self.use |= READ
            _perform(self._edits(now, before))
            return self._edits(before, now)
        for index in reversed(added):
            self.base.__delitem__(self.container, index)
        return [Write(Kind.APPEND, self.container, None, now[index]) for index in added]

    def _edits(self, old: list[object], new: list[object]) -> list[Write]:
        if len(old) != len(new):
            return _refill(self.container, new)
        changed = [index for index, item in enumerate(new) if item is not old[index]]
        return [Write(Kind.SET_ITEM, self.container, index, new[index]) for index in changed]

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        if self.use & READ:
            guard.expect_sequence(self.container, self.label, self.before)


class Members(Collection):
    """A set."""

    def __init__(self, label: str, container: set[object]) -> None:
        super().__init__(label, container)
        self.before = list(set.__iter__(container))

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        now = list(set.__iter__(self.container))
        if not self.use & CHANGE or set(now) == set(self.before):
            return []
        _perform(_refill(self.container, self.before))
        return _refill(self.container, now)

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        guard.expect_set(self.container, self.label, frozenset(self.before))


class Array(Collection):
    """A NumPy array, a `bytearray` or an `array.array`, guarded by its bytes."""

    def __init__(self, label: str, container: Any) -> None:
        super().__init__(label, container)
        advice = "Make it a tensor, which is read live and may have any size."
        try:
            view = memoryview(container)
        except ValueError as error:
            raise TraceError(f"The model reads {label}: {error}. {advice}") from None
        with view:
            if view.format == "O":
                raise TraceError(f"The model reads {label}, an array of objects. Use a list.")
            if view.nbytes > LARGEST_ARRAY_BYTES:
                raise TraceError(
                    f"The model reads {label}, an array of {view.nbytes} bytes. Arrays are "
                    f"compared on every call, up to {LARGEST_ARRAY_BYTES} bytes. {advice}"
                )
            self.contents = view.tobytes()
        self.saved = copy.copy(container)

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        if not self.use & (PUT | CHANGE) or memoryview(self.container).tobytes() == self.contents:
            return []
        self.container[... if hasattr(self.container, "ndim") else slice(None)] = self.saved
        raise TraceError(
            f"The model writes to the array {self.label}, which cannot be replayed. "
            "Make it a tensor."
        )

    def expect(self, guard: StateGuard, anywhere: frozenset[str]) -> None:
        guard.expect_buffer(self.container, self.label, self.contents)


class RandomState(Place):
    """A generator of Python's or NumPy's, which a trace must not draw from."""

    def __init__(self, label: str, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        super().__init__(label)
        self.get, self.put, self.before = get, put, get()

    def undo(self, anywhere: dict[str, int]) -> list[Write]:
        if pickle.dumps(self.get()) == pickle.dumps(self.before):
            return []
        self.put(self.before)
        raise random_draw_error(self.label)


def random_draw_error(label: str) -> TraceError:
    return TraceError(
        f"The model uses the random generator behind {label}, so every call would repeat one "
        "draw. Use torch's random operators, or pass the number as an argument."
    )


def _entries(mapping: dict[Any, object]) -> dict[Any, object]:
    """A copy in iteration order, made without the methods of a subclass."""
    if type(mapping) is dict:
        return mapping.copy()
    items = OrderedDict.items(mapping) if isinstance(mapping, OrderedDict) else dict.items(mapping)
    return dict(items)


def _identical(first: Iterable[object], second: Iterable[object]) -> bool:
    return list(map(id, first)) == list(map(id, second))


def _refill(container: object, items: list[object]) -> list[Write]:
    return [Write(Kind.CLEAR, container), *(Write(Kind.APPEND, container, None, i) for i in items)]


def _is_traced(key: object) -> bool:
    if isinstance(key, tuple):
        return any(map(_is_traced, key))
    symbolic = (torch._subclasses.FakeTensor, torch.SymInt, torch.SymFloat, torch.SymBool)
    return isinstance(key, symbolic)
