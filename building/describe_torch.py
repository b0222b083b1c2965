"""Prints what the build needs to know of torch. The user's own Python runs this."""

import json
import os
from importlib import metadata, util

import torch
from torch.utils import cpp_extension


def count_gpus() -> int:
    try:
        return len([torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())])
    except RuntimeError:  # the driver lists a GPU that CUDA cannot initialise
        return 0


def gencode_flags(gpus: int) -> list[str]:
    """Those for TORCH_CUDA_ARCH_LIST, or else for the visible GPUs."""
    listed = " ".join(os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split())
    if listed in ("", "native") and not gpus:
        return []
    os.environ["TORCH_CUDA_ARCH_LIST"] = listed
    return cpp_extension._get_cuda_arch_flags()


wants_cuda = bool(torch.version.cuda) and os.environ.get("FASTPOOL_CUDA") != "0"
gpus = count_gpus() if wants_cuda else 0
fastpool = util.find_spec("fastpool")
description = {
    "version": torch.__version__,
    "package_version": metadata.version("torch"),
    "include_folders": cpp_extension.include_paths(),
    "library_folders": cpp_extension.library_paths(),
    "cuda": torch.version.cuda,
    "rocm": torch.version.hip,
    "gpus": gpus,
    "gencode_flags": gencode_flags(gpus) if wants_cuda else [],
    "installed_fastpool": fastpool and fastpool.origin and os.path.dirname(fastpool.origin),
}
print(json.dumps(description))
