"""Builds the bridge to the installed torch, once, and loads it."""

import functools
import sysconfig
from pathlib import Path

import torch

from nock import _native

_OLDEST_TORCH = "2.10"


@functools.cache
def load_bridge() -> None:
    if torch.__version__ < _OLDEST_TORCH:
        raise ImportError(f"Nock needs torch {_OLDEST_TORCH} or newer, not {torch.__version__}")
    torch_folder = Path(torch.__file__).parent
    _native.load_bridge(
        source='#include "bridge.cpp"\n',
        compile_flags=[
            "-O2",
            "-DNDEBUG",
            "-fvisibility=hidden",
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *("-iquote", str(Path(__file__).parent)),
            *("-isystem", str(torch_folder / "include")),
            *("-isystem", sysconfig.get_path("include")),
        ],
        link_flags=["-L", str(torch_folder / "lib"), "-lc10", "-ltorch_cpu", "-ltorch_python"],
        dependency_versions=(
            f"{torch.__version__} {torch.version.git_version} {sysconfig.get_config_var('SOABI')}"
        ),
        progress_message=(
            f"nock: building the bridge to torch {torch.__version__}. "
            "This happens once, and takes about half a minute."
        ),
    )
