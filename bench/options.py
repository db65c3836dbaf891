"""The command-line arguments that both benchmarks take."""

import argparse

from bench.workloads import WORKLOADS


def _workload_name(text: str) -> str:
    if text not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(WORKLOADS)}")
    return text


def workload_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument(
        "workloads", nargs="*", type=_workload_name, help=f"default: all of {', '.join(WORKLOADS)}"
    )
    return parser
