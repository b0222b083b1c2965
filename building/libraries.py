"""Compiles the core, the op library and the Python module with CMake."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path
from typing import Any

from nvcc import Cuda
from users_torch import Torch

ROOT = Path(__file__).resolve().parent.parent
CORE = "libfastpool_core.so"
#: The environment variables that change what CMake compiles.
CMAKE_VARIABLES = ("CMAKE_ARGS", "CXX", "CXXFLAGS", "LDFLAGS", "CUDAHOSTCXX")


def _settings(cuda: Cuda) -> list[Any]:
    major = cuda.nvcc and cuda.nvcc.release[0]
    return [major, cuda.flags, *map(os.environ.get, CMAKE_VARIABLES)]


def _build_folder(name: str, *settings: object) -> Path:
    """CMake remembers its options, so each set of them gets a folder of its own."""
    return ROOT / "build" / f"{name}-{zlib.crc32(repr(settings).encode()):x}"


def _build(part: str, folder: Path, torch: Torch, cuda: Cuda, **options: object) -> None:
    options |= {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": shutil.which("ninja"),  # an isolated build has a new one each time
        "FASTPOOL_TORCH_INCLUDE": ";".join(torch.include_folders),
        "FASTPOOL_TORCH_LIB": ";".join(torch.library_folders),
    }
    configure = ["cmake", "-GNinja", "-Wno-unused-cli", f"-S{ROOT / part}", f"-B{folder}"]
    if cuda.nvcc:
        options |= {
            "CMAKE_CUDA_COMPILER": cuda.nvcc.path,
            "FASTPOOL_CUDA_FLAGS": ";".join(cuda.flags),
        }
        # Left to notice a new compiler by itself, CMake would forget these options.
        cache = folder / "CMakeCache.txt"
        if cache.exists() and f"={cuda.nvcc.path}\n" not in cache.read_text():
            configure.append("--fresh")
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    extra = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    subprocess.check_call([*configure, *definitions, *extra])
    jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
    subprocess.check_call(["cmake", "--build", folder, f"-j{jobs}"])


def _has_core(folder: Path, wanted: dict[str, Any]) -> bool:
    """A core serves every torch, with the CUDA that compiled it or a later one of that major."""
    stamp = folder / "_core.json"
    if not (stamp.exists() and (folder / CORE).exists()):
        return False
    found = json.loads(stamp.read_text())
    return found["digest"] == wanted["digest"] and found["nvcc"] <= wanted["nvcc"]


def _build_core(torch: Torch, cuda: Cuda) -> Path:
    """The folder that has the core, which is compiled only if no earlier build will do."""
    sources = [ROOT / "csrc/common.cmake", *filter(Path.is_file, (ROOT / "csrc/core").rglob("*"))]
    inputs = [_settings(cuda), *((file.name, file.read_bytes()) for file in sorted(sources))]
    wanted = {
        "digest": hashlib.sha256(repr(inputs).encode()).hexdigest(),
        "nvcc": list(cuda.nvcc.release) if cuda.nvcc else [],
    }
    folder = _build_folder("core", _settings(cuda))
    installed = Path(torch.installed_fastpool or folder)
    if _has_core(folder, wanted):
        print(f"fastpool: reusing the core in {folder}", flush=True)
    elif _has_core(installed, wanted):
        print(f"fastpool: reusing the core in {installed}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        # Ninja must not take the copy for its own work.
        (folder / ".ninja_log").unlink(missing_ok=True)
        for name in (CORE, "_core.json"):
            shutil.copy(installed / name, folder)
    else:
        print("fastpool: compiling the core", flush=True)
        (folder / "_core.json").unlink(missing_ok=True)
        _build("csrc/core", folder, torch, cuda)
        (folder / "_core.json").write_text(json.dumps(wanted))
    return folder


def build_libraries(torch: Torch, cuda: Cuda) -> list[Path]:
    """The files that go into the package."""
    core = _build_core(torch, cuda)
    print(f"fastpool: compiling the ops for torch {torch.version}", flush=True)
    ops = _build_folder(f"torch-{torch.version}", sys.version, _settings(cuda))
    _build(
        "csrc/torch",
        ops,
        torch,
        cuda,
        FASTPOOL_CORE=core / CORE,
        FASTPOOL_PYTHON_INCLUDE=sysconfig.get_path("include"),
        FASTPOOL_CUDA_ARCHITECTURES=" ".join(cuda.architectures),
    )
    return [core / CORE, core / "_core.json", ops / "libfastpool.so", ops / "_C.so"]
