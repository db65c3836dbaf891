"""What code may do with a name, and with the container that the name refers to.

These are bits of a plain `int`, because combining `enum.Flag` members would dominate a walk.
"""

LOAD = 1
"""Looks the name up."""
STORE = 2
"""Binds or deletes the name."""
READ = 4
"""Depends on what the container holds."""
PUT = 8
"""Assigns to an item of the container."""
APPEND = 16
"""Calls its `append` directly, so that each call is reported."""
EXTEND = 32
"""Adds to its end in another way."""
CHANGE = 64
"""May change it in any way."""

MUTATE = PUT | APPEND | EXTEND | CHANGE
ESCAPE = LOAD | READ | CHANGE
"""The value goes where the analysis does not follow it."""

ANY_NAME = "<any name>"
"""Stands for a name that is computed and could not be found out."""

_READING_METHODS = frozenset({"get", "items", "keys", "values", "copy", "index", "count"})


def use_by_method(name: str, *, called_directly: bool = False) -> int:
    """What taking the attribute `name` of a container may do to the container."""
    if name == "append" and called_directly:
        return LOAD | APPEND
    if name in ("append", "extend"):
        return LOAD | EXTEND
    return LOAD | READ if name in _READING_METHODS else ESCAPE
