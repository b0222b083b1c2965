"""Chooses the CUDA compiler and the GPUs to build for, or says why there will be no CUDA."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from typing import NamedTuple

from users_torch import Torch

OLDEST_ARCHITECTURE = 70  # the kernels take `__grid_constant__` parameters
# With no GPU to ask: code for Ampere and Ada, which the driver recompiles for any later GPU.
DEFAULT_FLAGS = [f"-gencode=arch=compute_80,code={code}_80" for code in ("compute", "sm")]
OLDEST_NVCC_FOR_GCC_16 = (13, 4)


class Nvcc(NamedTuple):
    path: str
    release: tuple[int, int]

    def takes_host_compiler(self) -> bool:
        """Each nvcc refuses the C++ compilers that are newer than it is."""
        host = os.environ.get("CUDAHOSTCXX")
        command = [self.path, "-E", "-x", "cu", os.devnull, *([f"-ccbin={host}"] if host else [])]
        return subprocess.run(command, capture_output=True).returncode == 0


class Cuda(NamedTuple):
    """Either a compiler with its flags, or the reason that there is none."""

    nvcc: Nvcc | None = None
    flags: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    why_not: str | None = None

    @property
    def architectures(self) -> list[str]:
        """In the notation of TORCH_CUDA_ARCH_LIST."""
        with_ptx = {_architecture(flag): "+PTX" for flag in self.flags if "code=compute" in flag}
        ordered = sorted(set(map(_architecture, self.flags)))
        return [_dotted(*each) + with_ptx.get(each, "") for each in ordered]


def _architecture(flag: str) -> tuple[int, str]:
    """(90, "a") for a flag that names compute_90a."""
    number, suffix = re.findall(r"arch=compute_(\d+)(\w*)", flag)[0]
    return int(number), suffix


def _dotted(number: int, suffix: str) -> str:
    return f"{number // 10}.{number % 10}{suffix}"


def _major(torch: Torch) -> int:
    return int(str(torch.cuda).split(".")[0])


def _compilers() -> list[Nvcc]:
    """The machine's nvcc, and then the one from PyPI."""
    home = os.environ.get("CUDA_HOME")
    folders = [f"{home}/bin" if home else f"{os.environ['PATH']}:/usr/local/cuda/bin"]
    for package in metadata.distributions(name="nvidia-cuda-nvcc"):
        folders += [os.path.dirname(f.locate()) for f in package.files or [] if f.name == "nvcc"]
    compilers = []
    for path in filter(None, (shutil.which("nvcc", path=folder) for folder in folders)):
        banner = subprocess.check_output([path, "--version"], text=True)
        major, minor = re.findall(r"release (\d+)\.(\d+)", banner)[0]
        compilers.append(Nvcc(path, (int(major), int(minor))))
    return compilers


def _suitable_nvcc(torch: Torch) -> Nvcc | None:
    matching = (each for each in _compilers() if each.release[0] == _major(torch))
    return next(filter(Nvcc.takes_host_compiler, matching), None)


def _why_unwanted(torch: Torch) -> str | None:
    if os.environ.get("FASTPOOL_CUDA") == "0":
        return "FASTPOOL_CUDA=0 was set"
    if torch.rocm:
        return f"torch {torch.version} is for ROCm, and fastpool has no kernels for AMD GPUs"
    return None if torch.cuda else f"torch {torch.version} has no CUDA"


def nvcc_requirements(torch: Torch) -> list[str]:
    """What the build needs from PyPI, which has a whole compiler from CUDA 13 on."""
    if _why_unwanted(torch) or _major(torch) < 13 or _suitable_nvcc(torch):
        return []
    release = max(tuple(map(int, str(torch.cuda).split("."))), OLDEST_NVCC_FOR_GCC_16)
    return ["cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={}.{}.*".format(*release)]


def _why_no_nvcc(torch: Torch) -> str:
    problem = "nvcc was not found"
    others = _compilers()
    if refusing := [each for each in others if each.release[0] == _major(torch)]:
        return (
            "nvcc {}.{} refuses this C++ compiler. Set CUDAHOSTCXX to an older one for it, such as "
            "g++-13".format(*refusing[0].release)
        )
    if others:
        problem = "nvcc is for CUDA {}.{}".format(*others[0].release)
    if requirements := nvcc_requirements(torch):
        remedy = f"`pip install '{requirements[0]}'`"
    else:
        remedy = (
            f"`conda install -c conda-forge cuda-nvcc={torch.cuda}`, or install NVIDIA's toolkit "
            "and set CUDA_HOME"
        )
    return f"{problem}, and torch is for CUDA {torch.cuda}. To get its compiler, run {remedy}"


def _for_architectures(nvcc: Nvcc, wanted: list[str]) -> Cuda:
    listing = subprocess.check_output([nvcc.path, "--list-gpu-arch"], text=True)
    known = set(map(int, re.findall(r"compute_(\d+)", listing)))
    flags, left_out = set(), {}
    for flag in wanted:
        number, suffix = _architecture(flag)
        name = _dotted(number, suffix)
        if number < OLDEST_ARCHITECTURE:
            left_out[name] = f"fastpool needs {_dotted(OLDEST_ARCHITECTURE, '')} or later"
        elif number in known:
            flags.add(flag)
        else:
            left_out[name] = "nvcc {}.{} cannot compile for it".format(*nvcc.release)
            if number > max(known):  # the driver can, from the PTX of an older GPU
                flags.add(f"-gencode=arch=compute_{max(known)},code=compute_{max(known)}")
    reasons = tuple(f"{name} is left out, since {why}" for name, why in left_out.items())
    if not flags:
        return Cuda(why_not="; ".join(reasons))
    return Cuda(nvcc, tuple(sorted(flags)), reasons)


def choose_cuda(torch: Torch) -> Cuda:
    if unwanted := _why_unwanted(torch):
        return Cuda(why_not=unwanted)
    nvcc = _suitable_nvcc(torch)
    if nvcc:
        return _for_architectures(nvcc, torch.gencode_flags or DEFAULT_FLAGS)
    # Installers show a build's output only if it fails, and this user expects CUDA.
    if torch.gpus or os.environ.get("FASTPOOL_CUDA") == "1":
        sys.exit(
            f"fastpool cannot build for your GPU: {_why_no_nvcc(torch)}.\n"
            "To build for the CPU alone, set FASTPOOL_CUDA=0."
        )
    return Cuda(why_not=_why_no_nvcc(torch))
