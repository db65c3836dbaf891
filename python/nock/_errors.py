class TraceError(RuntimeError):
    """The model does something that Nock cannot replay as eager PyTorch would run it."""


class CompileError(RuntimeError):
    """The C++ compiler is missing, or failed."""
