"""What a trace leaves behind: operators on strided views of storages."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.multiprocessing.reductions import StorageWeakRef

Size = int | torch.SymInt


@dataclass(eq=False)
class Storage:
    fake: StorageWeakRef
    """Weak, so that it shows when the model is done with it. It keeps the address from reuse."""
    input_name: str | None = None
    """Set if the memory is the caller's: an argument's or a weight's."""
    read_only_because: str | None = None
    is_a_view_if_one: list[Size] = field(default_factory=list)
    """If one of these is 1, eager may share the memory with another storage. Writes then fail."""

    def is_live(self) -> bool:
        return not self.fake.expired()  # type: ignore[no-untyped-call]


class View(NamedTuple):
    """A tensor at one moment. Every view operator comes down to one of these."""

    storage: Storage
    dtype: torch.dtype
    sizes: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size


def same_layout(a: View, b: View) -> bool:
    # Comparing the symbolic sizes themselves would add guards.
    return a.storage is b.storage and str(a[1:]) == str(b[1:])


@dataclass
class Operation:
    operator: OpOverload
    arguments: list[Any]
    """One for each parameter in the schema, with a `View` for each tensor."""
    written: list[View] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    """Flat: a `View` of a new storage, a symbolic number, or None for anything else."""
