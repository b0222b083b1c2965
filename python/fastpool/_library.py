"""Loads the native code, once it is known to suit this torch."""

import json
import os
import shlex
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import torch

_FOLDER = Path(__file__).parent
_DISTRIBUTION = metadata.distribution("fastpool")

__version__ = _DISTRIBUTION.version
#: The op library, which a C++ program links to run TorchScript that uses fastpool.
LIBRARY_PATH = str(_FOLDER / "libfastpool.so")
BUILD: dict[str, Any] = json.loads((_FOLDER / "_build.json").read_text())


def _source(origin: dict[str, Any]) -> list[str]:
    """The checkout or commit that was installed if it is still there, or else our own copy."""
    url = urlparse(origin.get("url", ""))
    path = Path(unquote(url.path))
    if "vcs_info" in origin and (url.scheme != "file" or path.exists()):
        return [f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"]
    if "dir_info" in origin and (path / "setup.py").exists():
        return ["--editable"] * origin["dir_info"].get("editable", False) + [str(path)]
    return [str(_FOLDER / "_source.tar.gz")]


def rebuild_command() -> str:
    origin = json.loads(_DISTRIBUTION.read_text("direct_url.json") or "{}")
    variables = {"FASTPOOL_PYTHON": sys.executable}
    if path := os.environ.get("PYTHONPATH"):
        folders = map(os.path.abspath, path.split(os.pathsep))
        variables["FASTPOOL_PYTHONPATH"] = os.pathsep.join(folders)
    # The same options let the build reuse the core. Those of a wheel are another machine's.
    if not origin.get("url", ".whl").endswith(".whl"):
        options = BUILD.get("options", {})
        variables |= {name: os.environ.get(name, value) for name, value in options.items()}
    if (_DISTRIBUTION.read_text("INSTALLER") or "").strip() == "uv":
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    # The installer's cache holds the very wheel that has to go.
    flags = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
    settings = [f"{name}={value}" for name, value in variables.items()]
    return shlex.join(["env", *settings, *installer, *flags, *_source(origin)])


if BUILD["torch"] != torch.__version__:
    raise ImportError(
        f"fastpool was built for torch {BUILD['torch']}, but torch is now {torch.__version__}. "
        f"Install a wheel for this torch, or rebuild with:\n  {rebuild_command()}"
    )

native = import_module("fastpool._C")
