"""One runtime in one configuration, ready to be timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Contender:
    """A callable and its arguments, in the runtime's own form so that no adapter is timed.

    Attributes:
        call: What is timed, as `call(*arguments)`.
        calls: The arguments for each of the workload's inputs, in order.
        read_outputs: Fetches the result of a call, for a runtime whose `call` does not return it.
        fallback_operators: Names the operators that Nock left to ATen in the calls so far.
    """

    call: Callable[..., Any]
    calls: Sequence[tuple[Any, ...]]
    read_outputs: Callable[..., Any] | None = None
    fallback_operators: Callable[[], Sequence[str]] = tuple

    def results(self) -> list[Any]:
        """Makes every call once."""
        results = []
        for arguments in self.calls:
            result = self.call(*arguments)
            results.append(self.read_outputs(*arguments) if self.read_outputs else result)
        return results
