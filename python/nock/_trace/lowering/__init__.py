"""How each ATen operator that Nock runs natively is written in the graph's primitives."""

from nock._trace.lowering import (  # noqa: F401 (Importing them registers their lowerings.)
    creation,
    indexing,
    normalization,
    pointwise,
    products,
    reductions,
    selection,
)
from nock._trace.lowering.registry import Update, find_lowering

__all__ = ["Update", "find_lowering"]
