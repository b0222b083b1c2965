"""Loads the native code, once it is known to suit this torch."""

import json
import shlex
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import torch

_FOLDER = Path(__file__).parent
_DISTRIBUTION = metadata.distribution("fastpool")

__version__ = _DISTRIBUTION.version
#: The op library, which a C++ program links to run TorchScript that uses fastpool.
LIBRARY_PATH = str(_FOLDER / "libfastpool.so")
BUILD: dict[str, Any] = json.loads((_FOLDER / "_build.json").read_text())


def _source() -> list[str]:
    """What pip was given to install, as far as that can be built again."""
    origin = json.loads(_DISTRIBUTION.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return [f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"]
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", origin["url"]]
    if not origin or origin["url"].endswith(".whl"):
        return ["--no-binary", "fastpool", f"fastpool=={__version__}"]
    return [origin["url"]]


def rebuild_command() -> str:
    # pip's cache holds the very wheel that has to go.
    flags = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
    if (_DISTRIBUTION.read_text("INSTALLER") or "").strip() == "uv":
        installer = ["uv", "pip", "install", "--python", sys.executable, "--no-build-isolation"]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    return shlex.join([*installer, *flags, *_source()])


if BUILD["torch"] != torch.__version__:
    raise ImportError(
        f"fastpool was built for torch {BUILD['torch']}, but torch is now {torch.__version__}. "
        f"Rebuild it with:\n  {rebuild_command()}"
    )

native = import_module("fastpool._C")
