"""Times compile() and the first call, in a fresh process, for Nock and torch.compile.

Each has done its once-per-machine work, by compiling `x + 1`, and has never seen the model.
The exit status is 1 if Nock fails or is wrong.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from bench.artifacts import artifact_folder
from bench.machine import describe_machine, package_version
from bench.markdown import table
from bench.options import workload_parser
from bench.workloads import WORKLOADS

_RUNTIMES = ("torch.compile", "nock")


def _first_call(runtime: str, name: str | None) -> float:
    """Runs on a copy of the primed caches. With no workload, that copy becomes the primed one."""
    primed = artifact_folder() / "cold-start" / runtime
    primed.mkdir(parents=True, exist_ok=True)
    # Always the same path, as a cache's keys may depend on where it is.
    copy = primed.with_name(f"{runtime}-in-use")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(primed, copy, symlinks=True)
    environment = {
        **os.environ,
        "NOCK_CACHE_DIR": str(copy / "nock"),
        "TORCHINDUCTOR_CACHE_DIR": str(copy / "inductor"),
        # Inductor keeps its precompiled headers here, wherever its cache is.
        "TMPDIR": str(copy),
    }
    process = subprocess.run(
        [sys.executable, "-m", "bench.first_call", runtime, *([name] if name else [])],
        cwd=Path(__file__).parent.parent,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    if name is None:
        shutil.rmtree(primed)
        copy.rename(primed)
    else:
        shutil.rmtree(copy)
    return float(process.stdout.split()[-1])


def _seconds(runtime: str, name: str | None) -> float | None:
    print(f"Cold start of {name or 'x + 1'} with {runtime}", file=sys.stderr)
    try:
        return _first_call(runtime, name)
    except subprocess.CalledProcessError as error:
        print(error, error.stderr, sep="\n", file=sys.stderr)
        return None


def compare(names: Sequence[str]) -> bool:
    """Prints the table. Returns whether Nock gave eager's result for every workload."""
    # The primed caches outlive this run, so this is quick unless a runtime has changed.
    primed = [runtime for runtime in _RUNTIMES if _seconds(runtime, None)]
    rows, ratios, passed = [], [], True
    for name in names:
        peer, nock = (
            _seconds(runtime, name) if runtime in primed else None for runtime in _RUNTIMES
        )
        passed &= nock is not None
        ratio = "-"
        if peer and nock:
            ratios.append(peer / nock)
            ratio = f"{ratios[-1]:.2f}x"
        times = [f"{seconds:.2f}" if seconds else "failed" for seconds in (peer, nock)]
        rows.append([name, *times, ratio])
    print("\nCold start: seconds from compile() to the first result, in a fresh process.\n")
    print(table(["Workload", *_RUNTIMES, "Nock over it"], rows))
    if ratios:
        print(
            f"\nGeometric mean over torch.compile: {geometric_mean(ratios):.2f}x"
            f" ({len(ratios)} of {len(names)} workloads)"
        )
    return passed


def main() -> int:
    options = workload_parser("python -m bench.cold_start", __doc__).parse_args()
    print(f"{describe_machine()}, {package_version('nock')}", flush=True)
    return 0 if compare(options.workloads or list(WORKLOADS)) else 1


if __name__ == "__main__":
    sys.exit(main())
