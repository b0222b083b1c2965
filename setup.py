"""Builds csrc/ with CMake, against the torch that the user already has."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
OLDEST_TORCH = (2, 11)
# With no GPU to ask: code for Ampere and Ada, which the driver recompiles for any later GPU.
DEFAULT_ARCHITECTURES = "8.0+PTX"

DESCRIBE_TORCH = """
import json, torch
gpus = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
print(json.dumps({"version": torch.__version__, "folder": torch.__path__[0],
                  "cuda": torch.version.cuda, "gpus": ["%d.%d" % gpu for gpu in sorted(gpus)]}))
"""


def find_torch() -> dict[str, Any] | None:
    # pip hides the user's packages from a build with environment variables, which -E ignores.
    for flags in ([], ["-E"]):
        command = [sys.executable, *flags, "-c", DESCRIBE_TORCH]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        if answer.returncode == 0:
            torch: dict[str, Any] = json.loads(answer.stdout.splitlines()[-1])
            if tuple(map(int, torch["version"].split(".")[:2])) < OLDEST_TORCH:
                sys.exit(f"fastpool needs torch 2.11 or later, but torch is {torch['version']}")
            return torch
    return None


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    if home:
        return shutil.which("nvcc", path=f"{home}/bin")
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def why_no_cuda(torch: dict[str, Any], nvcc: str | None) -> str | None:
    if os.environ.get("FASTPOOL_CUDA") == "0":
        return "FASTPOOL_CUDA=0 was set"
    if not torch["cuda"]:
        return f"torch {torch['version']} has no CUDA"
    if not nvcc:
        return "nvcc was not found; put it on PATH or set CUDA_HOME"
    release = subprocess.check_output([nvcc, "--version"], text=True).partition("release ")[2]
    if release.split(".")[0] != torch["cuda"].split(".")[0]:
        return f"nvcc is for CUDA {release.split(',')[0]}, but torch is for CUDA {torch['cuda']}"
    return None


def cuda_architectures(torch: dict[str, Any]) -> list[str]:
    chosen = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    return chosen or torch["gpus"] or [DEFAULT_ARCHITECTURES]


def gencode_flags(architecture: str) -> list[str]:
    match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", architecture)
    if not match:
        sys.exit(f"TORCH_CUDA_ARCH_LIST takes entries like 9.0 or 9.0+PTX, not {architecture!r}")
    number = match[1] + match[2]
    kinds = ["sm", "compute"] if match[3] else ["sm"]
    return [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]


class BuildWithCMake(build_ext):
    def run(self) -> None:
        if TORCH is None:
            sys.exit("fastpool needs torch to build; install it first")
        nvcc = find_nvcc()
        no_cuda = why_no_cuda(TORCH, nvcc)
        architectures = [] if no_cuda else cuda_architectures(TORCH)
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_MAKE_PROGRAM": shutil.which(
                "ninja"
            ),  # an isolated build has a new one each time
            "FASTPOOL_TORCH": TORCH["folder"],
            "FASTPOOL_PYTHON_INCLUDE": sysconfig.get_path("include"),
            "FASTPOOL_CUDA_ARCHITECTURES": " ".join(architectures),
            "FASTPOOL_CUDA_FLAGS": ";".join(f for a in architectures for f in gencode_flags(a)),
        }
        if no_cuda:
            print(f"fastpool: building for the CPU alone, because {no_cuda}")
        else:
            options["CMAKE_CUDA_COMPILER"] = nvcc

        extra = os.environ.get("CMAKE_ARGS", "")
        # CMake remembers its options, so each set of extra ones gets a folder of its own.
        variant = f"{sys.implementation.cache_tag}-{zlib.crc32(extra.encode()):x}"
        folder = ROOT / "build" / f"torch-{TORCH['version']}-{variant}"
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        configure = ["cmake", "-GNinja", f"-S{ROOT / 'csrc'}", f"-B{folder}"]
        subprocess.check_call([*configure, *definitions, *shlex.split(extra)])
        jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
        subprocess.check_call(["cmake", "--build", folder, f"-j{jobs}"])

        module = Path(self.get_ext_fullpath("fastpool._C"))
        module.parent.mkdir(parents=True, exist_ok=True)
        for built, target in (("_C.so", module.name), ("libfastpool.so", "libfastpool.so")):
            # A running program may have the old file mapped.
            module.with_name(target).unlink(missing_ok=True)
            shutil.copy(folder / built, module.with_name(target))
        record = {"torch": TORCH["version"], "architectures": architectures, "no_cuda": no_cuda}
        module.with_name("_build.json").write_text(json.dumps(record))


TORCH = find_torch()
setup(
    ext_modules=[Extension("fastpool._C", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
    # In an empty environment, the build and the install both get the newest torch.
    setup_requires=[] if TORCH else ["torch>=2.11"],
)
