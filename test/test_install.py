"""Every way of installing, each in a new environment outside the checkout.

Each test builds the library, so set CMAKE_CXX_COMPILER_LAUNCHER=ccache if you have it.
"""

import re
import shutil

import pytest
import torch

from backends import ROOT
from environments import Environment, needs
from test_building import COUNT_NEW_THREADS

pytestmark = pytest.mark.slow

OLDER_TORCH, NEWER_TORCH = "2.11.0", "2.16.0"


@pytest.fixture
def machine(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path)


@pytest.fixture
def older(machine):
    machine.with_venv().uv(f"torch=={OLDER_TORCH}")
    return machine


def advice_in(output):
    """The command that a build gives when it cannot see torch."""
    assert "compiling" not in output
    return re.search(r"FASTPOOL_PYTHON=.* install \.", output)[0]


def upgrade_and_rebuild(machine):
    """Returns the output of the command that the import gives, run in a new shell."""
    machine.uv(f"torch=={NEWER_TORCH}")
    unset = {"CMAKE_ARGS": "", "FASTPOOL_CUDA": ""}
    message = machine.elsewhere("-c", "import fastpool", fails=True, **unset)
    assert f"ImportError: fastpool was built for torch {OLDER_TORCH}" in message
    output = machine.run("sh", "-c", f"{message.splitlines()[-1]} --verbose", **unset)
    assert machine.working_torch_version() == NEWER_TORCH
    return output


def check_before_and_after_an_upgrade(machine):
    assert machine.working_torch_version() == OLDER_TORCH
    assert "fastpool: reusing the core" in upgrade_and_rebuild(machine)


def test_pip_fetches_nvcc_where_there_is_none(older):
    older.pip("install", ".", FASTPOOL_CUDA="")
    assert re.search(r"CUDA architectures: +\d+\.\d\S*", older.report())
    assert "nvcc" not in older.pip("list")
    check_before_and_after_an_upgrade(older)
    assert re.search(r"CUDA architectures: +\d+\.\d\S*", older.report())


def test_without_torch_the_build_stops_before_fetching_one(machine):
    output = machine.with_venv().pip("install", ".", fails=True)
    assert "pip install torch" in output
    assert "Collecting torch" not in output


def test_uv(older):
    advice = advice_in(older.uv(".", fails=True))
    assert advice.endswith("uv pip install .")
    older.run("sh", "-c", advice, VIRTUAL_ENV=older.prefix)
    assert "uv pip install" in older.report()
    check_before_and_after_an_upgrade(older)


def test_uv_without_isolation(older):
    older.uv("setuptools>=77", "cmake>=4.4", "ninja")
    older.uv("--no-build-isolation", ".")
    assert older.working_torch_version() == OLDER_TORCH


def test_pips_venv_isolation(older):
    older.variables["PIP_USE_FEATURE"] = "venv-isolation"
    older.run("sh", "-c", advice_in(older.pip("install", ".", fails=True)))
    check_before_and_after_an_upgrade(older)


def test_torch_on_pythonpath(machine):
    packages = machine.with_venv().folder / "packages"
    machine.uv("--target", packages, f"torch=={OLDER_TORCH}")
    machine.variables["PYTHONPATH"] = packages
    machine.run("sh", "-c", advice_in(machine.pip("install", ".", fails=True)))
    assert not list(machine.prefix.glob("lib/*/site-packages/torch"))
    assert machine.working_torch_version() == OLDER_TORCH
    assert f"FASTPOOL_PYTHONPATH={packages}" in machine.report()


def test_an_editable_install(older):
    older.pip("install", "--editable", ".")
    check_before_and_after_an_upgrade(older)
    with (older.source / "python/fastpool/__init__.py").open("a") as file:
        file.write("print('edited')\n")
    assert "edited" in older.report()


def test_an_sdist_that_is_then_deleted(older):
    older.uv("build")
    older.run(older.python, "-m", "build", "--sdist")  # whose environment has no torch
    older.pip("install", "--no-cache-dir", *older.source.glob("dist/*.tar.gz"))
    older.delete_source()
    check_before_and_after_an_upgrade(older)


def test_a_git_url(older):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message=test"]):
        older.run("git", *command)
    commit = older.run("git", "rev-parse", "HEAD").strip()
    older.variables["PIP_CACHE_DIR"] = older.folder / "cache"
    older.pip("install", f"git+file://{older.source}@{commit}")  # which pip caches as a wheel
    check_before_and_after_an_upgrade(older)


def test_wheels_for_two_releases_of_torch(older):
    toolkit = {"CUDA_HOME": "", "FASTPOOL_CUDA": "", "TORCH_CUDA_ARCH_LIST": "9.0"}
    output = older.run("./run", "wheels", OLDER_TORCH, NEWER_TORCH, **toolkit)
    assert re.findall(r"fastpool: (\w+) the core", output) == ["compiling", "reusing"]
    (wheel,) = older.source.glob(f"dist/fastpool-*+torch{OLDER_TORCH}.cu130-*-manylinux*.whl")
    assert len(list(older.source.glob(f"dist/fastpool-*+torch{NEWER_TORCH}.cu*.whl"))) == 1

    no_compiler = {"PATH": older.python.parent}
    assert f"torch=={OLDER_TORCH}" in older.pip("install", "--no-index", wheel, **no_compiler)
    assert older.working_torch_version() == OLDER_TORCH
    assert "9.0" in older.report()


def test_a_wheel_rebuilds_from_the_source_that_it_holds(older):
    older.pip("wheel", "--no-deps", ".")
    older.uv(*older.source.glob("fastpool-*.whl"))
    older.delete_source()
    older.uv(f"torch=={NEWER_TORCH}")
    message = older.elsewhere("-c", "import fastpool", fails=True)
    older.run("sh", "-c", message.splitlines()[-1])
    assert older.working_torch_version() == NEWER_TORCH


@needs("clang++-22")
def test_clang_uses_torchs_threads(older):
    older.pip("install", ".", CXX="clang++-22")
    assert older.working_torch_version() == OLDER_TORCH
    for threads in (1, 5):
        new = older.elsewhere("-W", "ignore", "-c", COUNT_NEW_THREADS, str(threads))
        assert int(new) == threads - 1


@needs("micromamba")
def test_conda_forges_torch_for_the_cpu(machine):
    machine.with_conda("pytorch-cpu>=2.11", "python=3.12", "pip")
    machine.pip("install", ".", FASTPOOL_CUDA="")
    assert f"torch {machine.working_torch_version()} has no CUDA" in machine.report()


@needs("micromamba")
@pytest.mark.parametrize(("python", "release"), [("3.10", OLDER_TORCH), ("3.15", NEWER_TORCH)])
def test_the_oldest_and_the_newest_python(machine, python, release):
    machine.with_conda(f"python={python}", "pip", "uv").uv(f"torch=={release}")
    machine.pip("install", ".")
    assert machine.working_torch_version() == release
    assert re.search(rf"Python: +{python}\.", machine.report())


@needs("micromamba")
@pytest.mark.parametrize(("release", "architecture"), [("12.6", "70"), ("12.8", "120")])
def test_the_kernels_compile_with_cuda_12(machine, release, architecture):
    machine.with_conda(f"cuda-nvcc-impl={release}", f"cuda-version={release}", "gxx=13")
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": shutil.which("c++"),
        "CMAKE_CUDA_COMPILER": machine.prefix / "bin/nvcc",
        "CMAKE_CUDA_HOST_COMPILER": machine.prefix / "bin/g++",
        "FASTPOOL_CUDA_FLAGS": f"-arch=sm_{architecture}",
        "FASTPOOL_TORCH": torch.__path__[0],
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    output = machine.run("cmake", "-GNinja", "-Scsrc/core", "-Bbuild", *definitions)
    assert f"NVIDIA {release}" in output
    machine.run("cmake", "--build", "build", "--target", "cuda_kernels")
    objects = list(machine.source.glob("build/**/*.cu.o"))
    assert len(objects) == len(list(ROOT.glob("csrc/core/**/*.cu")))
