"""Tells the user's code, which is watched, from library internals, which are not.

Libraries keep caches, counters and registries that change all the time and decide no result.
"""

import functools
import sys
import sysconfig

_LIBRARIES = frozenset(
    {"mpmath", "nock", "numpy", "sympy", "torch", "torchgen", "typing_extensions"}
)

# These keep no state of their own, but read the user's on the user's behalf.
_WATCHED_PACKAGES = ("torch.nn.", "torch.ao.nn.", "torch.distributions.")
_WATCHED_MODULES = frozenset(
    {"argparse", "collections", "contextlib", "dataclasses", "functools", "types"}
)


@functools.lru_cache(maxsize=4096)
def _is_library(name: str, file: str | None) -> bool:
    if name in _WATCHED_MODULES or f"{name}.".startswith(_WATCHED_PACKAGES):
        return False
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        # The user may have a `profile.py` or a `code.py`.
        return file is None or file.startswith(sysconfig.get_path("stdlib"))
    return package in _LIBRARIES


def is_library_namespace(module_globals: dict[str, object]) -> bool:
    name, file = module_globals.get("__name__"), module_globals.get("__file__")
    return isinstance(name, str) and _is_library(name, file if isinstance(file, str) else None)


def is_library_class(cls: type) -> bool:
    name = cls.__module__
    if not isinstance(name, str):
        return False
    module = sys.modules.get(name)
    file = getattr(module, "__dict__", {}).get("__file__")
    return _is_library(name, file if isinstance(file, str) else None)
