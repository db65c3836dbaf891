from dataclasses import dataclass


@dataclass(frozen=True)
class Stats:
    """What a compiled model has done in this process, and what it holds now."""

    traces: int
    """How many variants were traced."""
    compiles: int
    """How many of them needed the C++ compiler, because the disk cache lacked their code."""
    slices: int
    """The slices of all kept variants. A slice ends where the data decides a size."""
    variants: int
    """How many variants are kept."""
    fallback_ops: tuple[str, ...]
    """The operators that the kept variants run through ATen, sorted."""
