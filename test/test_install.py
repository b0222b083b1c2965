"""Every way of installing, each in a new virtual environment outside the checkout.

Each test builds the library, so set CMAKE_CXX_COMPILER_LAUNCHER=ccache if you have it.
"""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from backends import ROOT

pytestmark = pytest.mark.slow

OLDER_TORCH = "2.11.0"
FORWARD_AND_BACKWARD = """
import torch, fastpool.functional as F
x = torch.arange(4.0).view(1, 2, 2).requires_grad_()
F.max_pool2d(x, 2).backward()
assert x.grad.flatten().tolist() == [0, 0, 0, 1]
print(torch.__version__)
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.source = folder, folder / "source"
        self.python = folder / "venv/bin/python"
        subprocess.check_call([sys.executable, "-m", "venv", folder / "venv"])
        subprocess.check_call(["git", "clone", "--quiet", ROOT, self.source])
        # How the code gets there is under test, not the code, so the builds are the smallest.
        self.variables = os.environ | {
            "CMAKE_ARGS": "'-DFASTPOOL_LEFT_OUT=avx2;avx512'",
            "CUDA_HOME": str(folder / "cuda"),
            "CCACHE_BASEDIR": str(folder),
            "TMPDIR": str(folder),
        }
        self.pip("install", "uv")

    def run(self, *command, check=True):
        options = {"env": self.variables, "cwd": self.folder, "capture_output": True, "text": True}
        result = subprocess.run(command, check=False, **options)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result.stdout + result.stderr

    def pip(self, *arguments):
        return self.run(self.python, "-m", "pip", *arguments)

    def uv(self, *arguments):
        return self.run(self.python, "-m", "uv", "pip", "install", "--system-certs", *arguments)

    def working_torch_version(self):
        return (
            self.run(self.python, "-W", "ignore", "-c", FORWARD_AND_BACKWARD).strip().split("+")[0]
        )

    def report(self):
        return self.run(self.python, "-m", "fastpool")


@pytest.fixture
def empty(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path)


@pytest.fixture
def older(empty):
    empty.uv(f"torch=={OLDER_TORCH}")
    return empty


def test_into_an_empty_environment_with_no_nvcc(empty):
    empty.pip("install", "--no-compile", empty.source)
    assert empty.working_torch_version() != OLDER_TORCH
    assert "nvcc was not found" in empty.report()


def test_an_sdist_with_an_nvcc_of_another_major_version(older):
    nvcc = older.folder / "cuda/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.8, V11.8.89'\n")
    nvcc.chmod(0o755)
    older.uv("build", "setuptools>=77", "cmake", "ninja")
    older.run(older.python, "-m", "build", "--sdist", "--no-isolation", "-x", older.source)
    older.pip("install", *older.source.glob("dist/*.tar.gz"))
    assert older.working_torch_version() == OLDER_TORCH
    assert "nvcc is for CUDA 11.8" in older.report()


def test_a_wheel_with_a_torch_that_reports_no_cuda(older):
    (version,) = older.folder.glob("venv/lib/*/site-packages/torch/version.py")
    text = version.read_text() + "\ncuda = None\n"
    version.unlink()  # it is a link into uv's cache
    version.write_text(text)
    older.pip("wheel", "--no-deps", older.source)
    older.pip("install", *older.folder.glob("fastpool-*.whl"))
    assert older.working_torch_version() == OLDER_TORCH
    assert "has no CUDA" in older.report()


def test_with_uv(older):
    older.uv("setuptools>=77", "cmake", "ninja")
    older.uv("--no-build-isolation", older.source)
    assert older.working_torch_version() == OLDER_TORCH
    assert "uv pip install" in older.report()


def test_a_git_url_and_then_an_upgrade_of_torch(older):
    commit = older.run("git", "-C", older.source, "rev-parse", "HEAD").strip()
    older.variables["PIP_CACHE_DIR"] = str(older.folder / "cache")
    older.pip("install", f"git+file://{older.source}@{commit}")  # which pip caches as a wheel
    assert older.working_torch_version() == OLDER_TORCH

    older.uv("--upgrade", "torch")
    message = older.run(older.python, "-c", "import fastpool", check=False)
    assert f"ImportError: fastpool was built for torch {OLDER_TORCH}" in message
    older.run(*shlex.split(message.splitlines()[-1]))
    assert older.working_torch_version() != OLDER_TORCH
