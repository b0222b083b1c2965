"""Finds the torch that fastpool will run with, which an isolated build cannot import."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

OLDEST = (2, 11)
NOT_FOUND = """\
fastpool is compiled for the torch that you use, and the build cannot see it.

If you have no torch yet, install it first:
  pip install torch
If you have one, your installer hides it. Put these variables before the same command, as in:
  FASTPOOL_PYTHON=$(which python) FASTPOOL_PYTHONPATH=$PYTHONPATH {installer} install .
"""


class Torch(NamedTuple):
    version: str  # such as 2.11.0+cu130
    package_version: str  # what installers know it by, which may lack the +cu130
    include_folders: list[str]
    library_folders: list[str]
    cuda: str | None
    rocm: str | None
    gpus: int
    gencode_flags: list[str]
    installed_fastpool: str | None  # the folder of an earlier build in the same environment


def _pythons() -> list[tuple[list[str], dict[str, str]]]:
    """The ways of running Python that may see the user's packages, and the environment of each."""
    if python := os.environ.get("FASTPOOL_PYTHON"):
        path = os.environ.get("FASTPOOL_PYTHONPATH", "")
        return [([python], os.environ | {"PYTHONPATH": path, "PYTHONNOUSERSITE": ""})]
    # pip's usual isolation hides packages with environment variables, which -E ignores.
    return [([sys.executable, *flags], dict(os.environ)) for flags in ([], ["-E"])]


def find_torch() -> Torch | None:
    script = str(Path(__file__).with_name("describe_torch.py"))
    for python, variables in _pythons():
        answer = subprocess.run([*python, script], env=variables, capture_output=True, text=True)
        if answer.stderr.endswith("No module named 'torch'\n"):
            continue
        if answer.returncode != 0:
            sys.exit(f"fastpool could not ask torch how to build:\n{answer.stderr}")
        torch = Torch(**json.loads(answer.stdout.splitlines()[-1]))
        if tuple(map(int, torch.version.split(".")[:2])) < OLDEST:
            sys.exit(f"fastpool needs torch 2.11 or later, but torch is {torch.version}")
        return torch
    return None


def advice_without_torch() -> str:
    # uv signs the environments that it makes, and builds in one of them.
    signature = Path(sys.prefix, "pyvenv.cfg")
    is_uv = signature.exists() and "\nuv = " in signature.read_text()
    return NOT_FOUND.format(installer="uv pip" if is_uv else "pip")
