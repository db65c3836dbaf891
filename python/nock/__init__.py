"""Runs PyTorch models with almost no host overhead."""

import functools
import inspect
from collections.abc import Callable

from nock._errors import CompileError, TraceError
from nock._native import VERSION, Compiled
from nock._stats import Stats

__all__ = ["CompileError", "Compiled", "Stats", "TraceError", "compile"]
__version__ = VERSION


def compile(model: Callable[..., object]) -> Compiled:
    """Returns a faster stand-in for an `nn.Module` or a function of tensors.

    It takes the same arguments and gives the same results. It traces and compiles at the first
    call, and again whenever the arguments or the model have changed in a way that matters.
    """
    if not callable(model):
        raise TypeError(f"nock.compile needs a module or a function, not {type(model).__name__}")
    if isinstance(model, Compiled):
        return model
    # These import torch, which `import nock` must not.
    from nock._bridge import load_bridge
    from nock._compiler import Compiler

    load_bridge()
    compiled = Compiled(model, Compiler(model))
    if inspect.isroutine(model):
        functools.update_wrapper(compiled, model, updated=())
    return compiled
