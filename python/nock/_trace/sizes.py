"""Translates torch's symbolic sizes, and its guards on them, into the graph's."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from nock._errors import TraceError
from nock._native import Expr, Graph

_COMPARISONS = {sympy.Eq: "==", sympy.Ne: "!=", sympy.Lt: "<", sympy.Le: "<="}
_FUNCTIONS = {
    **_COMPARISONS,
    functions.FloorDiv: "floor_divide",
    functions.CleanDiv: "floor_divide",
    functions.Min: "minimum",
    functions.Max: "maximum",
    sympy.Min: "minimum",
    sympy.Max: "maximum",
    sympy.And: "minimum",
    sympy.Or: "maximum",
}


class _NotIntegral(Exception):
    """The graph's sizes cannot say this."""


class SizeTranslator:
    """It runs after the trace, when torch has found all the sizes that are equal."""

    def __init__(self, graph: Graph, shapes: ShapeEnv) -> None:
        self._graph = graph
        self._shapes = shapes
        self._known: dict[sympy.Basic, Expr] = {}
        self.handed: dict[sympy.Basic, int] = {}
        """The node that holds each number which an earlier graph found."""
        self._hints = (
            shapes.backed_var_to_val if hasattr(shapes, "backed_var_to_val") else shapes.var_to_val
        )

    def __call__(self, size: int | torch.SymInt | torch.SymBool) -> Expr:
        return Expr(int(size)) if isinstance(size, int) else self.translate(size.node.expr)

    def has_value(self, symbol: sympy.Basic) -> bool:
        return symbol in self._known or symbol in self.handed

    def late_symbols(self) -> list[sympy.Symbol]:
        return [known for known in self._known if known.is_Symbol and known not in self._hints]

    def translate(self, formula: sympy.Basic) -> Expr:
        try:
            return self._integral(formula)
        except _NotIntegral:
            value = self.specialise(formula)
            return Expr(int(value if value.is_number else bool(value)))

    def can_specialise(self, formula: sympy.Basic) -> bool:
        return all(symbol in self._hints for symbol in formula.free_symbols)

    def specialise(self, formula: sympy.Basic) -> Any:
        """The formula's value in the traced call, with guards that keep it so."""
        if not self.can_specialise(formula):
            raise TraceError(f"Nock cannot compute {formula}, which depends on a tensor's values.")
        for symbol in formula.free_symbols:
            self._graph.require(Expr.apply("==", self._integral(symbol), int(self._hints[symbol])))
        return formula.xreplace(self._hints)

    def require_guards(self, assumptions: Iterable[Any]) -> None:
        shapes = self._shapes
        for condition in (*(guard.expr for guard in shapes.guards), *assumptions):
            # A handed number stays as it is. Replacing it would assume what is to be checked.
            own = condition.free_symbols - self.handed.keys()
            self._graph.require(
                self.translate(condition.xreplace({s: shapes.replace(s) for s in own}))
            )
        # A range can be narrowed without a guard, and outlives the replacement of its symbol.
        for symbol, bounds in shapes.var_to_range.items():
            formula = shapes.replace(symbol)
            if not bounds.is_int or not formula.free_symbols <= self._known.keys():
                continue
            for low, high in ((bounds.lower, formula), (formula, bounds.upper)):
                if _is_finite(low) and _is_finite(high):
                    self._graph.require(Expr.apply("<=", self.translate(low), self.translate(high)))

    def _integral(self, formula: Any) -> Expr:
        if formula not in self._known:
            self._known[formula] = self._build(formula)
        return self._known[formula]

    def _declare(self, symbol: sympy.Symbol) -> Expr:
        if not symbol.is_integer:
            raise _NotIntegral
        lower = self._shapes.var_to_range[symbol].lower
        hint = int(self._hints[symbol]) if symbol in self._hints else None
        declared = self._graph.add_symbol(int(lower) if _is_finite(lower) else None, hint)
        if symbol in self.handed:
            self._graph.add("item", [self.handed[symbol]], [declared])
        return declared

    def _build(self, formula: Any) -> Expr:
        kind = type(formula)
        if formula.is_Symbol:
            return self._declare(formula)
        if formula.is_Integer or formula in (sympy.true, sympy.false):
            return Expr(int(formula if formula.is_Integer else bool(formula)))
        if kind in (sympy.Gt, sympy.Ge):
            return self._integral(formula.reversed)
        if kind in (functions.FloorToInt, functions.CeilToInt):
            return self._rounded_quotient(formula.args[0], kind is functions.CeilToInt)
        if kind is sympy.Piecewise:
            chosen = Expr(0)
            for value, condition in reversed(formula.args):
                chosen = chosen + self._integral(condition) * (self._integral(value) - chosen)
            return chosen
        parts = [self._integral(part) for part in formula.args]
        if kind in _FUNCTIONS:
            return functools.reduce(functools.partial(Expr.apply, _FUNCTIONS[kind]), parts)
        if kind in (sympy.Add, sympy.Mul):
            return functools.reduce(operator.add if kind is sympy.Add else operator.mul, parts)
        if kind in (sympy.Pow, functions.PowByNatural) and 0 < (parts[1].constant or 0) < 16:
            return functools.reduce(operator.mul, [parts[0]] * int(formula.args[1]))
        if kind in (functions.Mod, functions.PythonMod, sympy.Mod):
            return parts[0] - parts[1] * Expr.apply("floor_divide", parts[0], parts[1])
        if kind is sympy.Not:
            return Expr.apply("==", parts[0], 0)
        if kind is sympy.Abs:
            return Expr.apply("maximum", parts[0], parts[0] * -1)
        raise _NotIntegral

    def _rounded_quotient(self, quotient: Any, upward: bool) -> Expr:
        if type(quotient) is not functions.IntTrueDiv:
            raise _NotIntegral
        sign = -1 if upward else 1
        top, bottom = map(self._integral, quotient.args)
        return Expr.apply("floor_divide", top * sign, bottom) * sign


def _is_finite(bound: Any) -> bool:
    return bool(bound.free_symbols) or (bound.is_Integer and abs(int(bound)) < 2**62)
