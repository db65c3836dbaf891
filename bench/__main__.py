"""Times Nock beside its peers, and checks every result against eager.

A full run, with no workload named and no peer left out, also measures cold starts.
The exit status is 1 if Nock fails or is wrong.
"""

import argparse
import sys

from bench import cold_start, report
from bench.machine import core_count, describe_machine, package_version
from bench.options import workload_parser
from bench.race import race
from bench.runtimes import NOCK, PEERS
from bench.workloads import WORKLOADS


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse_options() -> argparse.Namespace:
    parser = workload_parser("python -m bench", __doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    parser.add_argument(
        "--threads",
        nargs="+",
        type=_positive,
        default=sorted({1, min(2, core_count()), core_count()}),
        help="the thread counts of which each runtime gets its best (default: %(default)s)",
    )
    parser.add_argument("--rounds", type=_positive, default=5, help="default: %(default)s")
    parser.add_argument(
        "--build-only", action="store_true", help="build and check the peers, and time nothing"
    )
    return parser.parse_args()


def main() -> int:
    options = _parse_options()
    peers = [peer for peer in PEERS if peer in options.peers]
    runtimes, rounds = (peers, 0) if options.build_only else ([*peers, NOCK], options.rounds)
    races = {}
    for name in options.workloads or WORKLOADS:
        print(f"Running {name}", file=sys.stderr)
        races[name] = race(name, runtimes, options.threads, rounds)
        for line in report.failures({name: races[name]}):
            print(line, file=sys.stderr)
    if options.build_only:
        return 0

    print(f"\n{describe_machine()}, {package_version(NOCK)}\n")
    print(report.summary(races, runtimes), flush=True)
    if failures := report.failures(races):
        print("", *failures, sep="\n", flush=True)
    passed = not any(
        entry.failure for entries in races.values() for entry in entries if entry.runtime == NOCK
    )
    if not options.workloads and peers == PEERS:
        passed &= cold_start.compare(list(WORKLOADS))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
