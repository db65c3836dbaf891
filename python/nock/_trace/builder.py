"""Adds primitives to a graph, with torch's rules for types and numbers."""

import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

from nock import _native
from nock._native import Expr, Graph
from nock._trace.decisions import is_condition
from nock._trace.sizes import SizeTranslator
from nock._trace.values import ONE, ZERO, Unsupported, Value, compute_type, graph_type, product

Number = bool | int | float | torch.SymInt | torch.SymFloat | torch.SymBool
Operand = Value | Number | Expr

_LONG_ROW = 256
_COMPARISONS = ("equal", "not_equal", "less", "less_equal")
_FORMULAS = {
    sympy.Add: "add",
    sympy.Mul: "mul",
    sympy.Pow: "pow",
    sympy.Abs: "abs",
    functions.FloatPow: "pow",
    functions.IntTrueDiv: "div",
    functions.FloatTrueDiv: "div",
    functions.OpaqueUnaryFn_sqrt: "sqrt",
    functions.Max: "maximum",
    functions.Min: "minimum",
    functions.ToFloat: "copy",
    functions.TruncToInt: "trunc",
    functions.FloorToInt: "floor",
    functions.CeilToInt: "ceil",
    sympy.Eq: "equal",
    sympy.Ne: "not_equal",
    sympy.Lt: "less",
    sympy.Le: "less_equal",
    sympy.And: "bit_and",
    sympy.Or: "bit_or",
    sympy.Not: "bit_not",
}


class Builder:
    def __init__(self, graph: Graph, sizes: SizeTranslator) -> None:
        self.graph = graph
        self.sizes = sizes
        self.results: list[Value] = []
        """The types and layouts that the operator being lowered must give. They have no base."""
        self.floats: dict[sympy.Basic, Value] = {}
        """The tensor that each float taken from the data lies in."""

    @property
    def result(self) -> Value:
        return self.results[0]

    def node_of(self, value: Value) -> int:
        dtype, sizes, strides = self.graph.type_of(value.base)
        wanted = graph_type(value.dtype)
        if (sizes, strides, ZERO, str(dtype)) == (
            value.sizes,
            value.strides,
            value.offset,
            str(wanted),
        ):
            return value.base
        return self.graph.add(
            "view", [value.base], [value.offset], (wanted, value.sizes, value.strides)
        )

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        *attributes: Any,
        dtype: torch.dtype | None = None,
        like: Value | None = None,
    ) -> Value:
        """The node has the sizes and strides of `like`, or contiguous ones, and the first operand's
        type unless another is given."""
        dtype = dtype or (like or operands[0]).dtype
        declared = None if like is None else (graph_type(dtype), like.sizes, like.strides)
        node = self.graph.add(name, list(map(self.node_of, operands)), list(attributes), declared)
        return Value(node, dtype, *self.graph.type_of(node)[1:])

    def _layout_for(self, operands: Sequence[Value]) -> Value | None:
        """Steps on the way to a result are laid out as it is, so that their loops match."""
        if self.results and any(operand.sizes == self.result.sizes for operand in operands):
            rank = self.result.rank
            if all(operand.rank <= rank for operand in operands) and all(
                size in (ONE, wanted)
                for operand in operands
                for size, wanted in zip(operand.sizes[::-1], self.result.sizes[::-1], strict=False)
            ):
                return self.result
        return None

    def __call__(self, name: str, *operands: Operand) -> Value:
        """A pointwise primitive. Numbers take the type of the tensors beside them."""
        typed = operands[1:] if name == "select" else operands
        dtype = next(operand.dtype for operand in typed if isinstance(operand, Value))
        values = [o if isinstance(o, Value) else self.cast(o, dtype) for o in operands]
        dtype = torch.bool if name in _COMPARISONS else dtype
        return self.add(name, values, dtype=dtype, like=self._layout_for(values))

    def cast(self, operand: Operand, dtype: torch.dtype) -> Value:
        if isinstance(operand, bool | int | float):
            return self._constant(operand, dtype)
        value = operand if isinstance(operand, Value) else self.number(operand)
        if value.dtype == dtype:
            return value
        return self.add(
            "cast", [value], graph_type(dtype), dtype=dtype, like=self._layout_for([value])
        )

    def widen(self, operand: Operand, dtype: torch.dtype | None = None) -> Value:
        """`operand` as `dtype`, by default its own, in the type that arithmetic on that is done in.
        As in torch, a number beside half-precision tensors keeps its single precision."""
        if dtype is None:
            assert isinstance(operand, Value)
            dtype = operand.dtype
        if isinstance(operand, Value) or not dtype.is_floating_point:
            operand = self.cast(operand, dtype)
        return self.cast(operand, compute_type(dtype))

    def fill_value(self, operand: Operand, dtype: torch.dtype) -> Value:
        """As `cast`, for a number that torch refuses if `dtype` cannot hold it."""
        if isinstance(operand, int | float) and dtype != torch.bool:
            limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
            is_special = dtype.is_floating_point and not math.isfinite(operand)
            if not (is_special or limits.min <= operand <= limits.max):
                raise Unsupported
        return self.cast(operand, dtype)

    def _constant(self, number: bool | int | float, dtype: torch.dtype) -> Value:
        if dtype == torch.bool:
            return self.add("constant", [], int(number != 0), like=Value(-1, dtype, [], []))
        if isinstance(number, int) and not -(2**63) <= number < 2**63:
            raise Unsupported
        if dtype.is_floating_point:
            exact = Value(-1, compute_type(dtype), [], [])
            return self.cast(self.add("constant", [], float(number), like=exact), dtype)
        exact = Value(-1, torch.float64 if isinstance(number, float) else torch.int64, [], [])
        return self.cast(self.add("constant", [], +number, like=exact), dtype)

    def number(self, number: Any) -> Value:
        """A symbolic number as a tensor with no axes."""
        if isinstance(number, torch.SymFloat):
            return self.formula(number.node.expr)
        if isinstance(number, complex):
            raise Unsupported
        size = number if isinstance(number, Expr) else self.sizes(number)
        if not size.is_linear:
            # Guards check for overflow and for division by zero; kernels do not.
            self.graph.require(Expr.apply("<=", size, 2**63 - 1))
        return self.add("size", [], size, dtype=torch.int64)

    def formula(self, formula: Any) -> Value:
        """Computes an integer, a float or a condition that torch has a formula for."""
        if formula in self.floats:
            return self.floats[formula]
        has_floats = not all(symbol.is_integer for symbol in formula.free_symbols)
        if not has_floats and (formula.is_integer or is_condition(formula)):
            return self.number(self.sizes.translate(formula))
        if type(formula) in (sympy.Gt, sympy.Ge):
            formula = formula.reversed
        name = _FORMULAS.get(type(formula))
        if name is None:
            return self.cast(float(self.sizes.specialise(formula)), torch.float64)
        dtype = torch.bool if name.startswith("bit_") else torch.float64
        value, *others = (self.cast(self.formula(part), dtype) for part in formula.args)
        for other in others:
            value = self(name, value, other)
        return value if others else self(name, value)

    def call(
        self, name: str, tensor: Value, arguments: Sequence[Any], results: Sequence[Value]
    ) -> list[Value]:
        """An operator of Nock's own library, whose first argument is its one tensor."""
        attributes = [f"nock.{name}.default", [_native.Operand(0), *arguments]]
        call = self.graph.add("call", [self.node_of(tensor)], attributes)
        return [self.result_of(call, position, like) for position, like in enumerate(results)]

    def result_of(self, call: int, position: int, like: Value) -> Value:
        declared = graph_type(like.dtype), like.sizes, like.strides
        node = self.graph.add("result", [call], [position], declared)
        return Value(node, like.dtype, like.sizes, like.strides)

    def iota(self, length: Expr) -> Value:
        return self.add("iota", [], length, dtype=torch.int64)

    def reduce(self, name: str, value: Value, axes: Sequence[int]) -> Value:
        """The reduced axes stay, with size 1."""
        stepped = [axis for axis in axes if value.sizes[axis] != ONE]
        if len(stepped) == len(value.steps()) > 1:
            # Threads share the elements of a result, so one of a single element takes two steps.
            outermost = max(stepped, key=lambda axis: self.graph.estimate(value.strides[axis]))
            inner = [axis for axis in stepped if axis != outermost]
            if self.graph.estimate(product(value.sizes[axis] for axis in inner)) >= _LONG_ROW:
                value = self.add(name, [value], inner)
        return self.add(name, [value], list(axes))

    def copy(self, value: Value, like: Value | None = None) -> Value:
        return self.add("copy", [value], dtype=value.dtype, like=like)

    def merge_axes(self, value: Value, start: int, end: int) -> Value:
        merged = value.merge_axes(start, end) or self.copy(value).merge_axes(start, end)
        assert merged is not None
        return merged

    def fix(self, size: Expr) -> int:
        """The size in the traced call, with a guard that keeps it so."""
        if self.graph.is_late(size):
            raise Unsupported
        self.graph.require(Expr.apply("==", size, self.graph.estimate(size)))
        return self.graph.estimate(size)

    def require_equal(self, size: Expr, wanted: Expr) -> None:
        """For what torch's shape functions let pass. If it fails, ATen raises its own error."""
        same = Expr.apply("==", size, wanted)
        if not self.graph.is_late(same) and not self.graph.estimate(same):
            raise Unsupported
        self.graph.require(same)

    def require_positive(self, size: Expr) -> None:
        """For what torch refuses to do with no elements. ATen then raises its own error."""
        if size == ZERO:
            raise Unsupported
        self.graph.require(Expr.apply("<", 0, size))
