"""What the figures, and the peers' compiled code, depend on."""

import os
import platform
from importlib import metadata
from pathlib import Path

_PACKAGES = ("torch", "onnxruntime", "onnx", "onnxscript")


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def processor_field(*names: str) -> str:
    """Returns the first of these fields in /proc/cpuinfo; x86-64 and Arm64 name them apart."""
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() in names:
            return value.strip()
    return ""


def package_version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} not installed"


def describe_machine() -> str:
    """Returns the processor and the versions of everything but Nock."""
    processor = processor_field("model name") or platform.machine()
    versions = ", ".join(map(package_version, _PACKAGES))
    return f"{processor}, {core_count()} cores; Python {platform.python_version()}, {versions}"
