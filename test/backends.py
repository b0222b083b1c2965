"""Every build of the kernels that this machine can run."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sysconfig
from pathlib import Path

import torch

import fastpool
from fastpool._library import BUILD, native

ROOT = Path(__file__).resolve().parent.parent
HAS_GPU = torch.cuda.is_available() and bool(BUILD["architectures"])
DEVICES = ["cpu"] + ["cuda"] * HAS_GPU

# The second pretends that a few hundred elements are too many for 32 bits.
_ON_HOST = {"cuda-on-host": 0, "cuda-on-host-64-bit": 400}
SHIPPED = native.instruction_sets() + ["cuda"] * HAS_GPU
NAMES = SHIPPED if HAS_GPU else [*SHIPPED, *_ON_HOST]


def build_with_cmake(name, source, **options):
    """Builds a CMake project against the installed packages, and returns its build folder."""
    folder = ROOT / "build" / f"{name}-torch-{torch.__version__}"
    options |= {"TORCH": torch.__path__[0], "FASTPOOL_LIBRARY": fastpool.LIBRARY_PATH}
    tools = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    tools.pop("LD_PRELOAD", None)
    definitions = [f"-D{key}={value}" for key, value in options.items()]
    jobs = len(os.sched_getaffinity(0))
    for command in (
        ["cmake", "-GNinja", f"-S{ROOT / source}", f"-B{folder}", *definitions],
        ["cmake", "--build", folder, f"-j{jobs}"],
    ):
        subprocess.run(command, env=tools, check=True)
    return folder


@functools.cache
def _cuda_on_host():
    flags = os.environ.get("FASTPOOL_SANITIZER_FLAGS", "")
    name = "cuda-on-host-sanitized" if flags else "cuda-on-host"
    folder = build_with_cmake(name, "test/cuda_on_host", CMAKE_CXX_FLAGS=flags)
    return ctypes.CDLL(str(folder / "libcuda_on_host.so"))


@contextlib.contextmanager
def using(name):
    """Yields the device on which tensors meet this back end."""
    usual = native.instruction_set()
    if name in _ON_HOST:
        _cuda_on_host().use_cuda_kernels(ctypes.c_int64(_ON_HOST[name]))
    elif name != "cuda":
        native.use_instruction_set(name)
    try:
        yield "cuda" if name == "cuda" else "cpu"
    finally:
        native.use_instruction_set(usual)
