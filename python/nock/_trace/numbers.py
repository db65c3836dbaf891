"""Integer and float arguments that keep changing, and so are traced as symbols."""

import itertools
from collections.abc import Collection
from typing import Any

import torch

from nock._trace import fakes
from nock._trace.decisions import DecidingShapeEnv
from nock._trace.lower import GraphMaker
from nock._trace.values import ZERO, Value


class SymbolicNumbers:
    """`positions` count the integers and floats in the arguments, as the dispatcher does. It passes
    an integer as the length of an input that has no memory, and a float as an input's element."""

    def __init__(self, positions: Collection[int], shapes: DecidingShapeEnv, fixes: bool) -> None:
        """With `fixes`, integers keep their values, and are only guarded."""
        self._positions = positions
        self._shapes = shapes
        self._fixes = fixes
        self._counter = itertools.count()
        self._made: list[Any] = []

    def substitute(self, leaf: Any) -> Any:
        """Takes each leaf of the arguments, in order."""
        is_number = type(leaf) is float or (type(leaf) is int and -(2**63) <= leaf < 2**63)
        if not is_number or (position := next(self._counter)) not in self._positions:
            return leaf
        if type(leaf) is float:
            self._made.append(self._shapes.add_float_argument())
            return self._made[-1]
        label = f"number {position}"
        length = abs(leaf) if self._fixes else fakes.new_symbol(abs(leaf), label, self._shapes)
        self._made.append(length)
        return length if leaf > 0 else -length

    def add_inputs(self, maker: GraphMaker) -> None:
        builder = maker.builder
        for number in self._made:
            if isinstance(number, torch.SymFloat):
                given = builder.add("input", [], "a float", like=Value(-1, torch.float64, [], []))
                builder.floats[number.node.expr] = builder.copy(given)
            else:
                like = Value(-1, torch.uint8, [maker.sizes(number)], [ZERO])
                builder.add("input", [], "the magnitude of an integer", like=like)
