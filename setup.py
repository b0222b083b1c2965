"""Builds csrc/ with CMake, against the torch that the user already has."""

import hashlib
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


def build_folder(name: str, *settings: object) -> Path:
    """CMake remembers its options, so each set of them gets a folder of its own."""
    text = repr([*settings, os.environ.get("CMAKE_ARGS")])
    return ROOT / "build" / f"{name}-{zlib.crc32(text.encode()):x}"


def build_with_cmake(source: Path, folder: Path, options: dict[str, Any]) -> None:
    # An isolated build has a new ninja each time.
    options = options | {"CMAKE_BUILD_TYPE": "Release", "CMAKE_MAKE_PROGRAM": shutil.which("ninja")}
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    extra = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    configure = ["cmake", "-GNinja", "--no-warn-unused-cli", f"-S{source}", f"-B{folder}"]
    subprocess.check_call([*configure, *definitions, *extra])
    jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
    subprocess.check_call(["cmake", "--build", folder, f"-j{jobs}"])


def build_core(torch_folder: str, cuda_options: dict[str, Any]) -> Path:
    """A core that was built from these sources serves every torch, and is not built again."""
    source, folder = ROOT / "csrc" / "core", build_folder("core", cuda_options)
    library, stamp = folder / "libfastpool_core.so", folder / "sources.sha256"
    files = sorted([ROOT / "csrc" / "common.cmake", *filter(Path.is_file, source.rglob("*"))])
    digest = hashlib.sha256(repr([(f.name, f.read_bytes()) for f in files]).encode()).hexdigest()
    if not (library.exists() and stamp.exists() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        build_with_cmake(source, folder, cuda_options | {"FASTPOOL_TORCH": torch_folder})
        stamp.write_text(digest)
    return library


class BuildWithCMake(build_ext):
    def run(self) -> None:
        if TORCH is None:
            sys.exit("fastpool needs torch to build; install it first")
        nvcc = find_nvcc()
        no_cuda = why_no_cuda(TORCH, nvcc)
        architectures = [] if no_cuda else cuda_architectures(TORCH)
        cuda_options = {}
        if no_cuda:
            print(f"fastpool: building for the CPU alone, because {no_cuda}")
        else:
            flags = ";".join(flag for each in architectures for flag in gencode_flags(each))
            cuda_options = {"CMAKE_CUDA_COMPILER": nvcc, "FASTPOOL_CUDA_FLAGS": flags}

        core = build_core(TORCH["folder"], cuda_options)
        folder = build_folder(f"torch-{TORCH['version']}", sys.version, cuda_options)
        options = {
            "FASTPOOL_CORE": core,
            "FASTPOOL_TORCH": TORCH["folder"],
            "FASTPOOL_PYTHON_INCLUDE": sysconfig.get_path("include"),
            "FASTPOOL_CUDA_ARCHITECTURES": " ".join(architectures),
        }
        build_with_cmake(ROOT / "csrc" / "torch", folder, cuda_options | options)

        module = Path(self.get_ext_fullpath("fastpool._C"))
        module.parent.mkdir(parents=True, exist_ok=True)
        for built in (core, folder / "libfastpool.so", folder / "_C.so"):
            target = module if built.stem == "_C" else module.with_name(built.name)
            target.unlink(missing_ok=True)  # a running program may have the old file mapped
            shutil.copy(built, target)
        record = {"torch": TORCH["version"], "architectures": architectures, "no_cuda": no_cuda}
        module.with_name("_build.json").write_text(json.dumps(record))


TORCH = find_torch()
setup(
    ext_modules=[Extension("fastpool._C", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
    # In an empty environment, the build and the install both get the newest torch.
    setup_requires=[] if TORCH else ["torch>=2.11"],
)
