"""Checks a runtime's results against eager's."""

from collections.abc import Sequence
from typing import Any

import torch

_TOLERANCE = 1e-4


def _tensors(result: Any) -> list[torch.Tensor]:
    outputs = result if isinstance(result, tuple | list) else [result]
    return [torch.as_tensor(output) for output in outputs]


def check_results(results: Sequence[Any], expected: Sequence[Any]) -> None:
    """Raises unless every output of every call has eager's shape, type and values."""
    for call, (result, reference) in enumerate(zip(results, expected, strict=True)):
        outputs = zip(_tensors(result), _tensors(reference), strict=True)
        for index, (actual, wanted) in enumerate(outputs):
            tolerance = _TOLERANCE if wanted.is_floating_point() else 0.0
            # A fixed absolute tolerance would pass nearly anything for a wide softmax.
            scale = wanted.double().abs().mean().nan_to_num().item()
            try:
                torch.testing.assert_close(actual, wanted, rtol=tolerance, atol=tolerance * scale)
            except AssertionError as error:
                raise AssertionError(f"output {index} of call {call} is wrong: {error}") from None
