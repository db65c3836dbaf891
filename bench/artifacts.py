"""Keeps the peers' compiled models between runs, as building them takes minutes."""

import hashlib
import multiprocessing
import os
import sys
import tempfile
import textwrap
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

from bench import workloads
from bench.machine import describe_machine, processor_field


def artifact_folder() -> Path:
    """Returns the folder for this processor, these package versions and these workloads."""
    key = describe_machine() + processor_field("flags", "Features")
    digest = hashlib.sha256(key.encode() + Path(workloads.__file__).read_bytes()).hexdigest()
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = base / "nock-bench" / digest[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _attempt(build: Callable[[Path], None], path: Path) -> str | None:
    """Returns an error as text, since some of torch's exceptions cannot be pickled."""
    try:
        build(path)
    except Exception as error:
        return textwrap.shorten(f"{type(error).__name__}: {error}", 200)
    return None


def _build_apart(build: Callable[[Path], None], path: Path) -> str | None:
    """Builds in a process of its own, which may crash. Returns what went wrong, if anything."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        try:
            return executor.submit(_attempt, build, path).result()
        except BrokenProcessPool:
            return "it crashed while being built or first run"


def cached_artifact(name: str, build: Callable[[Path], None]) -> Path:
    """Returns the file `name`. If there is none yet, `build` writes it to the path it is given."""
    path = artifact_folder() / name
    # Failing takes as long as succeeding, so it is remembered too.
    failure = path.with_suffix(".failed")
    if not path.exists() and not failure.exists():
        print(f"  building {path}", file=sys.stderr)
        # An interrupted build must not leave half a file for the next run to load.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            if reason := _build_apart(build, Path(scratch, name)):
                failure.write_text(reason)
            else:
                Path(scratch, name).rename(path)
    if not path.exists():
        raise RuntimeError(f"{failure.read_text()} (delete {failure} to try again)")
    return path
