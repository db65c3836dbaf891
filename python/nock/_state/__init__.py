"""Records the Python state that a trace reads and writes. See docs/state.md."""

from nock._state.watch import StateWatch

__all__ = ["StateWatch"]
