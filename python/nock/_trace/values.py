"""Tensors of the graph that is being built, with views that cost nothing until they are used."""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from nock._errors import TraceError
from nock._native import DType, Expr

ONE = Expr(1)
ZERO = Expr(0)

_SHORT_WORDS = (
    ("bfloat", "bf"),
    ("float", "f"),
    ("complex", "c"),
    ("uint", "u"),
    ("int", "i"),
    ("_", ""),
)


class Unsupported(Exception):
    """A lowering does not cover these arguments, so ATen runs the operator."""


@functools.cache
def graph_type(dtype: torch.dtype) -> DType:
    name = str(dtype).removeprefix("torch.")
    for word, short in _SHORT_WORDS:
        name = name.replace(word, short)
    try:
        return DType(name)
    except ValueError:
        raise TraceError(f"Nock does not know the type {dtype}.") from None


def is_native(dtype: torch.dtype) -> bool:
    return graph_type(dtype).is_native


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The type that arithmetic is done in."""
    if dtype.itemsize >= 4:
        return dtype
    return torch.float32 if dtype.is_floating_point else torch.int32


def product(sizes: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.mul, sizes, ONE)


def contiguous_strides(sizes: Sequence[Expr]) -> list[Expr]:
    return [product(sizes[axis + 1 :]) for axis in range(len(sizes))]


@dataclass(frozen=True, eq=False)
class Value:
    """A strided view of the node `base`."""

    base: int
    dtype: torch.dtype
    sizes: list[Expr]
    strides: list[Expr]
    offset: Expr = ZERO

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def steps(self) -> list[tuple[Expr, Expr]]:
        """The size and stride of each axis that is stepped along."""
        return [step for step in zip(self.sizes, self.strides, strict=True) if step[0] != ONE]

    def strided(self, sizes: Iterable[Expr], strides: Iterable[Expr]) -> Self:
        return replace(self, sizes=list(sizes), strides=list(strides))

    def permute(self, axes: Sequence[int | None]) -> Self:
        """None makes a new axis of size 1. An axis that is left out stays at its first element."""
        return self.strided(
            (ONE if axis is None else self.sizes[axis] for axis in axes),
            (ZERO if axis is None else self.strides[axis] for axis in axes),
        )

    def transposed(self) -> Self:
        return self.permute([*range(self.rank - 2), self.rank - 1, self.rank - 2])

    def placed(self, first: int, rank: int) -> Self:
        """With axes of size 1 around its own, which start at `first` among `rank`."""
        return self.permute(
            [*[None] * first, *range(self.rank), *[None] * (rank - first - self.rank)]
        )

    def at_least_1d(self) -> Self:
        return self.placed(0, max(self.rank, 1))

    def expand(self, sizes: Sequence[Expr]) -> Self:
        padded = self.placed(len(sizes) - self.rank, len(sizes))
        steps = zip(padded.sizes, padded.strides, strict=True)
        return self.strided(sizes, (ZERO if size == ONE else stride for size, stride in steps))

    def narrow(self, axis: int, start: Expr, length: Expr) -> Self:
        sizes = [*self.sizes[:axis], length, *self.sizes[axis + 1 :]]
        return replace(self, sizes=sizes, offset=self.offset + start * self.strides[axis])

    def split_axis(self, axis: int, sizes: Sequence[Expr]) -> Self:
        strides = [stride * self.strides[axis] for stride in contiguous_strides(sizes)]
        return self.strided(
            [*self.sizes[:axis], *sizes, *self.sizes[axis + 1 :]],
            [*self.strides[:axis], *strides, *self.strides[axis + 1 :]],
        )

    def merge_axes(self, start: int, end: int) -> Self | None:
        """With the axes from `start` up to `end` as one, if their strides allow it."""
        steps = self.permute(range(start, end)).steps()
        if any(outer[1] != size * stride for outer, (size, stride) in itertools.pairwise(steps)):
            return None
        return self.strided(
            [*self.sizes[:start], product(self.sizes[start:end]), *self.sizes[end:]],
            [*self.strides[:start], steps[-1][1] if steps else ONE, *self.strides[end:]],
        )


def broadcast_sizes(values: Sequence[Value]) -> list[Expr]:
    rank = max(value.rank for value in values)
    columns = zip(*(value.placed(rank - value.rank, rank).sizes for value in values), strict=True)
    return [next((size for size in column if size != ONE), ONE) for column in columns]
