"""Checks which parts of the tree may include, and link, which."""

import importlib.metadata
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A folder of src/ may include itself and the folders before it.
LAYERS = ["base", "device", "tensor", "jit", "op", "graph", "shmem"]
UNRELATED_LAYERS = {("shmem", "graph")}

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
HOST_HEADER = re.compile(
    r"(python[\d.]*/)?Python\.h|(nanobind|pybind11|torch|ATen|c10)/|cuda|cublas|nvrtc"
)
HOST_LIBRARY = re.compile(r"lib(python|torch|c10|cuda|cublas|nvrtc|[gi]?omp)")


def resolve(root: Path, file: Path, header: str) -> Path | None:
    """Where in the tree `header` is, or None if it comes from outside."""
    for folder in (file.parent, Path("src"), Path("include"), Path("python/nock")):
        path = Path(os.path.normpath(folder / header))
        if (root / path).is_file():
            return path
    return None


def is_allowed(file: Path, header: str, target: Path | None) -> bool:
    if file.is_relative_to("include/nock/kernel"):
        # Standard headers would be most of the time that a kernel takes to compile.
        return target is not None and target.is_relative_to("include")
    if target is None:
        return file.is_relative_to("include") or not HOST_HEADER.match(header)
    if target.is_relative_to("include"):
        return True
    if not (file.is_relative_to("src") and target.is_relative_to("src")):
        return False
    user, used = file.parts[1], target.parts[1]
    return used in LAYERS[: LAYERS.index(user) + 1] and (user, used) not in UNRELATED_LAYERS


def violations(root: Path) -> list[str]:
    found = []
    for path in sorted([*root.glob("src/**/*"), *root.glob("include/**/*")]):
        file = path.relative_to(root)
        if path.suffix not in {".h", ".cpp", ".cu", ".cuh", ".inc"}:
            continue
        if file.is_relative_to("src") and file.parts[1] not in LAYERS:
            found.append(f"{file} is in no layer")
            continue
        found += [
            f"{file} includes {header}"
            for header in INCLUDE.findall(path.read_text(encoding="utf-8"))
            if not is_allowed(file, header, resolve(root, file, header))
        ]
    return found


def host_libraries(library: Path) -> list[str]:
    """The libraries of Python, torch, CUDA and OpenMP that `library` links."""
    dynamic = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    return [
        name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) if HOST_LIBRARY.match(name)
    ]


def test_the_tree_keeps_its_layers() -> None:
    assert violations(ROOT) == []


def test_libnock_links_no_host() -> None:
    library = importlib.metadata.distribution("nock").locate_file("nock/lib/libnock.so")
    assert host_libraries(Path(str(library))) == []


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("src/graph/ir/new.h", "base/old.h", True),
        ("src/graph/new.h", "nock/old.h", True),
        ("src/base/new.h", "vector", True),
        ("src/base/new.h", "graph/old.h", False),
        ("src/base/new.cpp", "../graph/old.h", False),
        ("src/shmem/new.h", "graph/old.h", False),
        ("src/graph/new.h", "_bridge/old.h", False),
        ("src/graph/new.cpp", "Python.h", False),
        ("src/graph/new.cpp", "ATen/ATen.h", False),
        ("src/device/cuda/new.cpp", "cuda.h", False),
        ("include/nock/new.h", "vector", True),
        ("include/nock/new.h", "base/old.h", False),
        ("include/nock/kernel/new.h", "nock/old.h", True),
        ("include/nock/kernel/new.h", "cstdint", False),
    ],
)
def test_a_bad_include_is_caught(tmp_path: Path, file: str, header: str, allowed: bool) -> None:
    existing = ["src/base", "src/graph", "include/nock", "python/nock/_bridge"]
    texts = {f"{folder}/old.h": "" for folder in existing} | {file: f'#include "{header}"\n'}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert violations(tmp_path) == ([] if allowed else [f"{file} includes {header}"])


def test_a_folder_in_no_layer_is_caught(tmp_path: Path) -> None:
    (tmp_path / "src/extra").mkdir(parents=True)
    (tmp_path / "src/extra/new.h").touch()
    assert violations(tmp_path) == ["src/extra/new.h is in no layer"]


def test_a_linked_host_is_caught(tmp_path: Path) -> None:
    link = ["c++", "-shared", "-x", "c++", os.devnull, "-L.", "-Wl,--no-as-needed", "-o"]
    subprocess.run([*link, "libtorch.so"], cwd=tmp_path, check=True)
    subprocess.run([*link, "libuser.so", "-ltorch"], cwd=tmp_path, check=True)
    assert host_libraries(tmp_path / "libuser.so") == ["libtorch.so"]
