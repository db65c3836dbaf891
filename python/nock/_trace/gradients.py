"""Finds the results that eager would record for autograd."""

from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from nock._trace.schemas import leaves

_NO_GRADIENTS = (
    "This call would need gradients, which Nock does not compute. "
    "Make it under torch.inference_mode()."
)


class GradientTracker:
    def __init__(self) -> None:
        # These hold their tensors, so that no identity is used twice.
        self._verdicts: dict[int, tuple[bool, Tensor]] = {}
        self._written: dict[int, Tensor] = {}
        """By storage, since a write through one view makes all the others differentiable."""

    def add_leaf(self, tensor: Tensor) -> None:
        self._verdicts[id(tensor)] = True, tensor

    def needs_gradient(self, value: object) -> bool:
        if not isinstance(value, Tensor):
            return False
        if verdict := self._verdicts.get(id(value)):
            return verdict[0]
        return value.untyped_storage()._cdata in self._written

    def refuse_recorded(self, result: Tensor) -> None:
        if self.needs_gradient(result):
            raise RuntimeError(_NO_GRADIENTS)

    def refuse_recorded_write(self, given: Tensor) -> None:
        if given.untyped_storage()._cdata in self._written:
            raise RuntimeError(_NO_GRADIENTS)

    def follow(self, operator: OpOverload, operands: Any, results: Any) -> None:
        if not (self._verdicts and torch.is_grad_enabled()):
            return
        name = operator.overloadpacket.__name__
        passes = not (name.startswith(("detach", "new_")) or name.endswith("_like"))
        needs = passes and any(map(self.needs_gradient, leaves(operands)))
        for made in leaves(results):
            if not isinstance(made, Tensor) or not (made.is_floating_point() or made.is_complex()):
                continue
            if needs or (operator.is_view and made.untyped_storage()._cdata in self._written):
                self._verdicts[id(made)] = needs, made
            elif name.startswith("detach"):
                self._verdicts[id(made)] = False, made
            if needs and operator._schema.is_mutable:
                self._written[made.untyped_storage()._cdata] = made
