"""Builds a graph from a record: native primitives where there is a lowering, else ATen calls."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from nock._errors import TraceError
from nock._native import Expr, Graph, Operand
from nock._trace.builder import Builder
from nock._trace.lowering import Update, find_lowering
from nock._trace.record import Operation, Storage, View
from nock._trace.schemas import leaves, map_leaves
from nock._trace.sizes import SizeTranslator
from nock._trace.values import ONE, ZERO, Unsupported, Value, graph_type, is_native, product

# The numbers that the dispatcher knows these by.
_ENUMERATIONS: dict[object, int] = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}


class GraphMaker:
    def __init__(self, shapes: ShapeEnv) -> None:
        self.graph = Graph()
        self.sizes = SizeTranslator(self.graph, shapes)
        self.builder = Builder(self.graph, self.sizes)
        self.bases: dict[Storage, int] = {}
        """The node that holds each storage's present contents."""

    def value_of(self, view: View) -> Value:
        sizes, strides = (list(map(self.sizes, sizes)) for sizes in (view.sizes, view.strides))
        base = self.bases.get(view.storage, -1)
        return Value(base, view.dtype, sizes, strides, self.sizes(view.offset))

    def add_input(self, view: View) -> None:
        added = self.builder.add("input", [], view.storage.input_name, like=self.value_of(view))
        self.bases[view.storage] = added.base

    def add_bytes(self, name: str, count: Expr) -> Value:
        return self.builder.add("input", [], name, like=Value(-1, torch.uint8, [count], [ONE]))

    def add_output(self, output: View | torch.SymInt | torch.SymFloat | torch.SymBool) -> None:
        value = self.value_of(output) if isinstance(output, View) else self.builder.number(output)
        self.graph.add_output(self.builder.node_of(value))

    def add_operations(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            self.builder.results = []
            if operation.operator is torch.ops.aten._local_scalar_dense.default:
                self._add_item(self.value_of(operation.arguments[0]), operation.results[0])
                continue
            try:
                self._add_native(operation)
            except Unsupported:
                self.builder.results = []
                self._add_call(operation)
        self.builder.results = []

    def _add_item(self, tensor: Value, number: Any) -> None:
        builder = self.builder
        tensor = tensor.permute([])
        if isinstance(number, torch.SymFloat):
            # A copy, since the tensor may be written to before the number is used.
            builder.floats[number.node.expr] = builder.copy(builder.cast(tensor, torch.float64))
            return
        formula = number.node.expr
        if isinstance(number, torch.SymBool) and formula.is_Equality and formula.rhs == 1:
            formula = formula.lhs
        is_new = formula.is_Symbol and not self.sizes.has_value(formula)
        symbol = self.sizes.translate(formula) if is_new else self.graph.add_symbol(None, None)
        self.graph.add("item", [builder.node_of(builder.cast(tensor, torch.int64))], [symbol])
        self.graph.require(Expr.apply("==", symbol, self.sizes.translate(formula)))

    def _add_native(self, operation: Operation) -> None:
        lowering = find_lowering(operation.operator)
        views = [v for v in leaves([operation.arguments, operation.results]) if isinstance(v, View)]
        if lowering is None or not all(is_native(view.dtype) for view in views):
            raise Unsupported
        results = [result for result in operation.results if result is not None]
        self.builder.results = list(map(self.value_of, results))
        arguments = map_leaves(
            lambda a: self.value_of(a) if isinstance(a, View) else a, operation.arguments
        )
        first_new = len(self.graph)
        lowered = lowering(self.builder, *arguments)
        if isinstance(lowered, Update):
            self._apply(operation.written[0].storage, lowered)
            return
        made = (lowered,) if isinstance(lowered, Value) else lowered
        for view, wanted, value in zip(results, self.builder.results, made, strict=True):
            base = self._conform(value, wanted, first_new).base
            # Two results never share a node: one of them may be written to.
            self.bases[view.storage], first_new = base, max(first_new, base + 1)

    def _conform(self, value: Value, wanted: Value, first_new: int) -> Value:
        """A node of this operator's own, whose elements lie where eager's would."""
        value = self.builder.cast(value, wanted.dtype)
        if value.base >= first_new and value.offset == ZERO and value.steps() == wanted.steps():
            return value
        if [size for size, _ in value.steps()] == [size for size, _ in wanted.steps()]:
            strides = iter(stride for _, stride in value.steps())
            value = value.strided(
                wanted.sizes, (ZERO if s.constant == 1 else next(strides) for s in wanted.sizes)
            )
        return self.builder.copy(value.expand(wanted.sizes), like=wanted)

    def _apply(self, storage: Storage, update: Update) -> None:
        builder = self.builder
        target = update.target
        values = builder.cast(update.values, target.dtype)
        rank = target.rank - len(update.indices)
        values = values.placed(max(rank - values.rank, 0), max(rank, values.rank))
        for given, wanted in zip(
            values.sizes, [ONE] * (values.rank - rank) + target.sizes, strict=False
        ):
            if given != ONE:
                builder.require_equal(given, wanted)
        values = values.permute(range(values.rank - rank, values.rank))
        if not update.indices and storage.input_name is None and self._covers_base(target):
            self.bases[storage] = builder.copy(values.expand(target.sizes), like=target).base
            return
        # The copies cost nothing unless they read the target, and then they are needed.
        operands = [target, *map(builder.copy, [values, *update.indices])]
        nodes = list(map(builder.node_of, operands))
        self.bases[storage] = self.graph.add("scatter", nodes, [update.wraps, update.accumulates])

    def _covers_base(self, target: Value) -> bool:
        dtype, sizes, strides = self.graph.type_of(target.base)
        if str(dtype) != str(graph_type(target.dtype)) or target.offset != ZERO:
            return False
        return all(map(self._is_dense, (target, target.strided(sizes, strides)))) and product(
            sizes
        ) == product(target.sizes)

    def _is_dense(self, value: Value) -> bool:
        steps = sorted(value.steps(), key=lambda step: self.graph.estimate(step[1]))
        return all(
            stride == product(size for size, _ in steps[:position])
            for position, (_, stride) in enumerate(steps)
        )

    def _add_call(self, operation: Operation) -> None:
        operands: list[int] = []

        def operand(value: Value) -> Operand:
            operands.append(self.builder.node_of(value))
            return Operand(len(operands) - 1)

        def attribute(argument: Any) -> Any:
            if isinstance(argument, View):
                return operand(self.value_of(argument))
            if isinstance(argument, list | tuple):
                return list(map(attribute, argument))
            if isinstance(argument, torch.SymFloat):
                return operand(self.builder.number(argument))
            return self._plain_attribute(operation, argument)

        arguments = attribute(operation.arguments)
        # Translating a size may add a node, and none may come between a call and its results.
        values = {
            at: self.value_of(r) for at, r in enumerate(operation.results) if isinstance(r, View)
        }
        call = self.graph.add("call", operands, [str(operation.operator), arguments])
        for position, result in enumerate(operation.results):
            if isinstance(result, View):
                made = self.builder.result_of(call, position, values[position])
                self.bases[result.storage] = made.base
            elif result is not None and not self.sizes.can_specialise(result.node.expr):
                raise TraceError(f"{operation.operator} returns a number that depends on the data.")
        for storage in dict.fromkeys(view.storage for view in operation.written):
            self.bases[storage] = self.graph.add("updated", [call, self.bases[storage]], [])

    def _plain_attribute(self, operation: Operation, argument: Any) -> Any:
        if argument is None or isinstance(argument, float | complex | str):
            return argument
        if isinstance(argument, int) and -(2**63) <= argument < 2**63:
            return argument
        if isinstance(argument, torch.SymInt | torch.SymBool):
            return self.sizes(argument)
        if isinstance(argument, torch.dtype):
            return graph_type(argument)
        if isinstance(argument, torch.device):
            return str(argument)
        if isinstance(argument, torch.layout | torch.memory_format) and argument in _ENUMERATIONS:
            return _ENUMERATIONS[argument]
        raise TraceError(f"{operation.operator} is given {argument!r}, which a graph cannot hold.")
