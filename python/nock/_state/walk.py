"""Finds the state that running code can reach, through the names that it mentions.

Code can only write to an object that it got through names already mentioned, so the object has its
snapshot by then. The walk follows snapshots, never live containers, so it meets nothing that was
made during the call.
"""

import functools
import gc
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import torch

from nock._errors import TraceError
from nock._native import read_state_field
from nock._state import kinds
from nock._state.bytecode import analyze
from nock._state.libraries import is_library_class, is_library_namespace
from nock._state.places import MISSING, Collection, Fields, Namespace, Place, Table
from nock._state.uses import ANY_NAME, CHANGE, ESCAPE, LOAD, MUTATE, PUT, READ, STORE, use_by_method

MOST_VALUES = 500_000
MODULE_STORES = ("_parameters", "_buffers", "_modules")
"""Where `nn.Module.__getattr__` and `__setattr__` look, besides the instance's dict."""

_CONTAINERS = (dict, list, set, deque)
_FUNCTION_FIELDS = ("__code__", "__defaults__", "__kwdefaults__")


@dataclass(slots=True)
class Node:
    """An object that existed before the call."""

    value: Any
    label: str
    namespaces: list[Namespace] = field(default_factory=list)
    """Where its attributes are, apart from its class."""
    use: int = 0
    contents: Collection | None = None


class Walk:
    """Methods only queue what they find. `finish` must follow before the traced code goes on."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.places: list[Place] = []
        self.pinned: list[torch.Tensor] = []
        """Tensors that are also held where nothing else can take their place."""
        self.anywhere: dict[str, int] = dict.fromkeys(kinds.IMPLICIT_NAMES, ESCAPE)
        """The attributes that code took of objects it did not name. They apply to all."""
        self._tables: dict[int, Table] = {}
        self._class_tables: dict[int, list[Table]] = {}
        self._cells: dict[int, Fields] = {}
        self._shared: list[Namespace] = []
        self._shared_by_name: defaultdict[str, list[Namespace]] = defaultdict(list)
        self._started: dict[int, types.CodeType] = {}
        self._waiting: defaultdict[int, list[Node]] = defaultdict(list)
        self._queue: deque[tuple[Any, str, int, bool]] = deque()
        self._values = 0

    def reach(self, value: object, label: str, use: int = ESCAPE, *, pin: bool = True) -> None:
        """`pin` is false where `value` is in a guarded slot, which may take another tensor."""
        self._values += 1
        if self._values > MOST_VALUES:
            raise TraceError(
                f"The model's code can reach more than {MOST_VALUES} Python values, such as "
                f"{label}. Keep large tables in tensors, or look them up outside the model."
            )
        if type(value) not in kinds.ATOMS and value is not MISSING:
            self._queue.append((value, label, use, pin))

    def finish(self) -> None:
        while self._queue:
            value, label, use, pin = self._queue.popleft()
            cls = type(value)
            if issubclass(cls, tuple):
                pin_items = pin or cls.__dictoffset__ != 0
                for index, item in enumerate(tuple.__iter__(value)):
                    self.reach(item, f"{label}[{index}]", pin=pin_items)
            elif pin and issubclass(cls, torch.Tensor):
                self.pinned.append(value)
            self.use_contents(self.nodes.get(id(value)) or self._add(value, label), use)

    def table(
        self, storage: dict[Any, Any], label: str, container: object = None, *, dotted: bool = True
    ) -> Table:
        if (table := self._tables.get(id(storage))) is None:
            target = storage if container is None else container
            table = self._tables[id(storage)] = Table(label, storage, target, dotted=dotted)
            self.places.append(table)
        return table

    def module_table(self, storage: dict[str, Any]) -> Table:
        table = self.table(storage, str(storage.get("__name__", "<globals>")))
        table.is_library = table.is_volatile = is_library_namespace(storage)
        return table

    def use_name(self, namespace: Namespace, name: object, use: int) -> None:
        earlier = namespace.uses.get(name, 0)
        if not use & ~earlier:
            return
        namespace.uses[name] = earlier | use
        if not use & LOAD:
            return
        if name is not ANY_NAME:
            self._follow(namespace, name, use)
            return
        is_data = isinstance(namespace, Table) and not namespace.dotted
        for key in namespace.before:
            if is_data:
                self.reach(key, f"a key of {namespace.label}")
            if is_data or not (isinstance(key, str) and key.startswith("__")):
                self._follow(namespace, key, use)

    def use_attribute(self, value: object, name: str, use: int) -> None:
        """`value` need not be state itself: the class of a new object is."""
        value = kinds.without_proxy(value)
        if node := self.nodes.get(id(value)):
            for namespace in node.namespaces:
                self.use_name(namespace, name, use)
        for table in self._tables_of_class(type(value)):
            if name is not ANY_NAME:
                self.use_name(table, name, use)
            elif not table.is_library:
                self.use_name(table, name, use & ~STORE)

    def use_anywhere(self, name: str, use: int) -> None:
        earlier = self.anywhere.get(name, 0)
        if use & ~earlier:
            self.anywhere[name] = earlier | use
            for namespace in self._shared if name is ANY_NAME else self._shared_by_name[name]:
                self._use_shared(namespace, name)

    def use_contents(self, node: Node, use: int) -> None:
        use &= READ | MUTATE
        if not use & ~node.use:
            return
        value, cls = node.value, type(node.value)
        if issubclass(cls, _CONTAINERS) and cls not in (*_CONTAINERS, OrderedDict):
            use |= READ | CHANGE  # Any access to a subclass may do anything, as a defaultdict's.
        if issubclass(cls, dict):
            node.use |= use
            entry_use = (ESCAPE if use & READ else 0) | (STORE if use & MUTATE else 0)
            self.use_name(self.table(value, node.label, dotted=False), ANY_NAME, entry_use)
            return
        if use & PUT or (cls is deque and value.maxlen is not None):
            use |= READ  # What such a write does depends on the length.
        first_read = use & ~node.use & READ
        node.use |= use
        if node.contents is None and (contents := kinds.snapshot(value, node.label)):
            node.contents = contents
            self.places.append(contents)
        if node.contents:
            node.contents.use = node.use
            for index, item in enumerate(node.contents.before if first_read else ()):
                self.reach(item, f"{node.label}[{index}]", pin=issubclass(cls, set))

    def start(self, code: types.CodeType, module_globals: dict[str, Any], builtins: Any) -> None:
        """Takes in the names of code that is about to run."""
        uses = analyze(code)
        table = self.module_table(module_globals)
        for name, use in uses.globals.items():
            self.use_name(table, name, use)
            if use & LOAD and name not in table.before and isinstance(builtins, dict):
                self.use_name(self.module_table(builtins), name, LOAD)
        for name, use in uses.attributes.items():
            self.use_anywhere(name, use)
        self._started[id(code)] = code
        for node in self._waiting.pop(id(code), ()):
            self._enter_function(node)

    def adopt_submodule(self, package: types.ModuleType, name: str, module: object) -> None:
        """Treats a submodule that the call imported as if its package had always had it."""
        if (table := self._tables.get(id(vars(package)))) and name not in table.before:
            table.before[name] = module
            if table.is_attributes:
                self._index(table, name)
            self.reach(module, name)

    def _follow(self, namespace: Namespace, key: Any, use: int) -> None:
        value = namespace.before.get(key)
        is_internal = namespace.is_library and (
            str(key).startswith("_") or (isinstance(namespace, Table) and namespace.is_volatile)
        )
        if not (is_internal and issubclass(type(value), (*_CONTAINERS, tuple))):
            self.reach(value, namespace.name(key), use, pin=False)

    def _share(self, namespace: Namespace) -> None:
        if not namespace.is_attributes:
            namespace.is_attributes = True
            self._shared.append(namespace)
            for key in (*namespace.before, ANY_NAME):
                self._index(namespace, key)

    def _index(self, namespace: Namespace, name: str) -> None:
        self._shared_by_name[name].append(namespace)
        if name in self.anywhere:
            self._use_shared(namespace, name)

    def _use_shared(self, namespace: Namespace, name: str) -> None:
        if name is not ANY_NAME or not (namespace.is_library or namespace.is_incidental):
            self.use_name(namespace, name, self.anywhere[name])

    def _tables_of_class(self, cls: type) -> list[Table]:
        if (tables := self._class_tables.get(id(cls))) is None:
            tables = self._class_tables[id(cls)] = []
            self.reach(cls, cls.__qualname__)
            for base in filter(kinds.is_mutable_class, cls.__mro__):
                table = self.table(gc.get_referents(vars(base))[0], base.__qualname__, base)
                table.is_library = table.is_volatile = is_library_class(base)
                self._share(table)
                tables.append(table)
        return tables

    def _add_fields(self, node: Node, fields: dict[str, object]) -> Fields:
        place = Fields(node.label, node.value, fields)
        self.places.append(place)
        node.namespaces.append(place)
        return place

    def _add(self, value: Any, label: str) -> Node:
        node = self.nodes[id(value)] = Node(value, label)
        cls = type(value)
        self._tables_of_class(cls)
        if issubclass(cls, type):
            if kinds.is_mutable_class(value) and not is_library_class(value):
                self._add_fields(node, {"__mro__": "__mro__"}).uses["__mro__"] = LOAD
            node.namespaces += self._tables_of_class(value)
        elif issubclass(cls, types.ModuleType):
            node.namespaces.append(self.module_table(read_state_field(value, "__dict__")[0]))
        elif cls is types.FunctionType:
            self._add_function(node)
        else:
            self._add_instance(node)
            self._reach_held(value, label)
        for namespace in node.namespaces:
            self._share(namespace)
        return node

    def _add_instance(self, node: Node) -> None:
        value, cls = node.value, type(node.value)
        is_tensor, is_library = issubclass(cls, torch.Tensor), is_library_class(cls)
        shape = ["__class__"] if kinds.is_mutable_class(cls) else []
        if issubclass(cls, threading.local):
            node.namespaces.append(self.table(vars(value), node.label, value))
        elif storage := read_state_field(value, "__dict__"):
            table = self.table(storage[0], node.label)
            table.is_incidental = is_tensor or cls is OrderedDict
            table.is_library = is_library and not is_tensor
            node.namespaces.append(table)
            shape += ["__dict__"] if shape else []
            for name in MODULE_STORES if issubclass(cls, torch.nn.Module) else ():
                if isinstance(store := table.before.get(name), dict):
                    self.use_name(table, name, LOAD)
                    node.namespaces.append(self.table(store, node.label))
        if shape and not is_tensor:
            fields = self._add_fields(node, {n: n for n in shape} | kinds.slot_descriptors(cls))
            fields.uses = {} if is_library else dict.fromkeys(shape, LOAD)
            fields.is_library = is_library

    def _reach_held(self, value: Any, label: str) -> None:
        """Reaches what a built-in object holds where no name leads."""
        cls = type(value)
        if issubclass(cls, kinds.WRAPPERS):
            for held in gc.get_referents(value):
                self.reach(held, label)
        elif issubclass(cls, functools.partial):
            self.reach(value.func, label)
            use = LOAD if kinds.names_its_arguments(value.func) else ESCAPE
            for index, argument in enumerate(value.args):
                self.reach(argument, f"{label}.args[{index}]", use)
            self.use_name(self.table(value.keywords, f"{label}.keywords"), ANY_NAME, use)
        elif cls is types.BuiltinMethodType and not isinstance(value.__self__, types.ModuleType):
            self.reach(value.__self__, label, use_by_method(value.__name__))
        elif issubclass(cls, weakref.ref):
            self.reach(weakref.ref.__call__(value), f"{label}()")
        elif cls in weakref.ProxyTypes:
            self.reach(kinds.without_proxy(value), label)
        elif cls is defaultdict:
            self.reach(value.default_factory, f"{label}.default_factory")
        elif cls in kinds.GETTERS:
            self.use_anywhere(ANY_NAME, ESCAPE)
        elif state := kinds.random_state(value, label):
            self.places.append(state)

    def _add_function(self, node: Node) -> None:
        function = node.value
        node.label = function.__qualname__
        if is_library_namespace(function.__globals__):
            # A decorator such as `torch.no_grad()` has the user's function in a cell.
            for cell in function.__closure__ or ():
                for held in filter(callable, read_state_field(cell, "cell_contents")):
                    self.reach(held, node.label)
            return
        self._add_fields(node, {name: name for name in _FUNCTION_FIELDS}).is_incidental = True
        table = self.table(vars(function), node.label)
        table.is_incidental = "." in node.label.rpartition("<locals>.")[2]
        node.namespaces.append(table)
        code = function.__code__
        if id(code) in self._started:
            self._enter_function(node)
        else:
            self._waiting[id(code)].append(node)
        if function.__globals__ is vars(torch.nn.functional):
            # Its body runs inside a torch function mode's handler, while the watch is paused.
            self.start(code, function.__globals__, function.__builtins__)

    def _enter_function(self, node: Node) -> None:
        function, fields = node.value, node.namespaces[0]
        fields.is_incidental = False
        for name in _FUNCTION_FIELDS:
            fields.uses[name] = fields.uses.get(name, 0) | LOAD
        # How a default is used is known when a frame starts with it.
        for index, default in enumerate(function.__defaults__ or ()):
            self.reach(default, f"{node.label}.__defaults__[{index}]", LOAD, pin=False)
        if (defaults := function.__kwdefaults__) is not None:
            self.use_name(self.table(defaults, f"{node.label}.__kwdefaults__"), ANY_NAME, LOAD)
        variables = analyze(function.__code__).variables
        cells = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            if (place := self._cells.get(id(cell))) is None:
                label = f"{node.label}.<closure>.{name}"
                place = Fields(label, cell, {"cell_contents": "cell_contents"})
                self._cells[id(cell)] = place
                self.places.append(place)
            self.use_name(place, "cell_contents", variables.get(name, 0))
