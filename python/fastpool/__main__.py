"""`python -m fastpool` describes the installed build, for bug reports."""

import platform

import torch

from fastpool._library import BUILD, LIBRARY_PATH, __version__, native, rebuild_command


def _gpus() -> str:
    try:
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return ", ".join(f"{gpu.name} ({gpu.major}.{gpu.minor})" for gpu in gpus) or "none"
    except RuntimeError as error:
        return f"none that CUDA can initialise: {error}"


def main() -> None:
    cuda = " ".join(BUILD["architectures"]) or f"none, because {BUILD['no_cuda']}"
    available = ", ".join(native.instruction_sets())
    report = {
        "fastpool": __version__,
        "torch": torch.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "instruction set": f"{native.instruction_set()} (of {available})",
        "threads": torch.get_num_threads(),
        "CUDA architectures": "; ".join([cuda, *BUILD.get("left_out", [])]),
        "GPUs": _gpus(),
        "op library": LIBRARY_PATH,
        "to rebuild": rebuild_command(),
    }
    for label, value in report.items():
        print(f"{label + ':':20}{value}")


if __name__ == "__main__":
    main()
