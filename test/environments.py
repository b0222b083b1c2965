"""A user's machine: a copy of the source, and a Python environment that knows nothing of ours."""

import os
import shutil
import subprocess
import sys

import pytest

from backends import ROOT

FORWARD_AND_BACKWARD = """
import torch, fastpool, fastpool.functional as F
assert fastpool.__file__.startswith({folder!r})
x = torch.arange(4.0).view(1, 2, 2).requires_grad_()
F.max_pool2d(x, 2).backward()
assert x.grad.flatten().tolist() == [0, 0, 0, 1]
print(torch.__version__)
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


class Environment:
    def __init__(self, folder):
        self.folder, self.source = folder, folder / "source"
        self.prefix, self.python = folder / "venv", folder / "venv/bin/python"
        tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True)
        for name in tracked.splitlines():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.source / name)

        hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "TORCH_CUDA_ARCH_LIST")
        self.variables = {name: value for name, value in os.environ.items() if name not in hidden}
        path = [each for each in os.environ["PATH"].split(":") if "cuda" not in each]
        self.variables |= {
            "PATH": ":".join([str(self.python.parent), *path]),
            "CUDA_HOME": str(folder / "no-toolkit"),
            "TMPDIR": str(folder),
            "CCACHE_BASEDIR": str(folder),
            "UV_SYSTEM_CERTS": "1",
            "PYTHONDONTWRITEBYTECODE": "",
            # How the code gets there is under test, not the code, so the builds are the smallest.
            "CMAKE_ARGS": "'-DFASTPOOL_LEFT_OUT=avx2;avx512'",
            "FASTPOOL_CUDA": "0",
        }

    def with_venv(self):
        self.run(sys.executable, "-m", "venv", self.prefix)
        self.pip("install", "--upgrade", "pip", "uv")
        return self

    def with_conda(self, *packages):
        self.run("micromamba", "create", "-y", "-p", self.prefix, "-c", "conda-forge", *packages)
        return self

    def delete_source(self):
        shutil.rmtree(self.source)
        self.source.mkdir()

    def run(self, *command, fails=False, **variables):
        variables = {name: str(value) for name, value in (self.variables | variables).items()}
        result = subprocess.run(
            command,
            env={name: value for name, value in variables.items() if value},
            cwd=self.source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (result.returncode != 0) == fails, result.stdout
        return result.stdout

    def pip(self, *arguments, **options):
        return self.run(self.python, "-m", "pip", *arguments, **options)

    def uv(self, *arguments, **options):
        return self.run("uv", "pip", "install", "--python", self.python, *arguments, **options)

    def elsewhere(self, *arguments, **options):
        """Runs Python outside the source."""
        return self.run("env", "-C", self.folder, self.python, *arguments, **options)

    def working_torch_version(self, **variables):
        script = FORWARD_AND_BACKWARD.format(folder=str(self.folder))
        return self.elsewhere("-W", "ignore", "-c", script, **variables).strip().split("+")[0]

    def report(self):
        return self.elsewhere("-m", "fastpool")
