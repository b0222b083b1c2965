"""What the build decides, with stand-ins for the GPUs and compilers that this machine lacks."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch

import fastpool
from changelog import version_of
from nvcc import choose_cuda, nvcc_requirements
from users_torch import Torch, find_torch

COUNT_NEW_THREADS = """
import os, sys, torch, fastpool.functional as F
torch.set_num_threads(1)
x = torch.zeros(16, 16, 256, 256)
torch.set_num_threads(int(sys.argv[1]))
before = len(os.listdir("/proc/self/task"))
F.max_pool2d(x, 2)
print(len(os.listdir("/proc/self/task")) - before)
"""
BROKEN_DRIVER = """
import torch
def fail(*_):
    raise RuntimeError("CUDA driver initialization failed")
torch.cuda.device_count, torch.cuda._lazy_init = lambda: 1, fail
"""
ONE_H100 = """
import torch
torch.cuda.device_count, torch.cuda.get_device_capability = lambda: 1, lambda _: (9, 0)
torch.cuda.get_arch_list = lambda: ["sm_80", "sm_90"]
"""
ARCHITECTURES_OF_NVCC = {"12.6": "50 61 70 75 80 86 90", "13.0": "75 80 86 90 100 120"}

needs_a_cuda_torch = pytest.mark.skipif(not torch.version.cuda, reason="needs a torch with CUDA")


@pytest.fixture(autouse=True)
def _no_options_and_no_nvcc(monkeypatch, tmp_path):
    for name in ("FASTPOOL_CUDA", "FASTPOOL_PYTHON", "TORCH_CUDA_ARCH_LIST", "CUDAHOSTCXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(metadata, "distributions", lambda name: [])


@pytest.fixture
def install_nvcc(tmp_path):
    def install(release, only_host=None):
        known = " ".join(f"compute_{each}" for each in ARCHITECTURES_OF_NVCC[release].split())
        nvcc = tmp_path / "bin/nvcc"
        nvcc.parent.mkdir()
        refusal = f'[ "$1" != -E ] || [ "$5" = -ccbin={only_host} ]' if only_host else ""
        nvcc.write_text(f"#!/bin/sh\necho 'release {release}, {known}'\n{refusal}\n")
        nvcc.chmod(0o755)

    return install


@pytest.fixture
def torch_after(monkeypatch, tmp_path):
    """What the build learns from the real torch, in a Python that first runs some source."""

    def find(source=""):
        (tmp_path / "sitecustomize.py").write_text(source)
        monkeypatch.setenv("FASTPOOL_PYTHON", sys.executable)
        monkeypatch.setenv("FASTPOOL_PYTHONPATH", str(tmp_path))
        return find_torch()

    return find


def torch_for(cuda, gpus=(), rocm=None):
    flags = [f"-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in gpus]
    return Torch("2.11.0", "2.11.0", [], [], cuda, rocm, len(gpus), flags, None)


@needs_a_cuda_torch
@pytest.mark.parametrize(
    ("listed", "machine", "expected"),
    [
        ("Ampere", "", ["8.0", "8.6+PTX"]),
        (" 9.0a;  10.0+PTX;", "", ["9.0a", "10.0+PTX"]),
        ("native", ONE_H100, ["9.0+PTX"]),
        ("native", BROKEN_DRIVER, ["8.0+PTX"]),
    ],
    ids=["a name", "a list", "native", "a broken driver"],
)
def test_torch_reads_the_architectures(
    monkeypatch, torch_after, install_nvcc, listed, machine, expected
):
    install_nvcc("13.0")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    assert choose_cuda(torch_after(machine)._replace(cuda="13.0")).architectures == expected


@needs_a_cuda_torch
def test_an_unknown_architecture_is_named(monkeypatch, torch_after):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "sm_90")
    with pytest.raises(SystemExit, match=r"Unknown CUDA arch \(sm_90\)"):
        torch_after()


def test_an_old_torch_is_refused(torch_after):
    with pytest.raises(SystemExit, match=r"2\.11 or later, but torch is 2\.10\.0"):
        torch_after("import torch.utils.cpp_extension; torch.__version__ = '2.10.0'")


@pytest.mark.parametrize(
    ("release", "gpus", "expected", "reason"),
    [
        ("12.6", (61, 86), ["8.6"], "6.1 is left out, since fastpool needs 7.0"),
        ("13.0", (70, 90), ["9.0"], "7.0 is left out, since nvcc 13.0 cannot"),
        ("12.6", (120,), ["9.0+PTX"], "12.0 is left out, since nvcc 12.6 cannot"),
        ("13.0", (70,), [], "7.0 is left out, since nvcc 13.0 cannot"),
    ],
)
def test_a_gpu_that_cannot_be_served_is_left_out(install_nvcc, release, gpus, expected, reason):
    install_nvcc(release)
    cuda = choose_cuda(torch_for(release, gpus))
    assert cuda.architectures == expected
    assert reason in (cuda.why_not or cuda.left_out[0])


def test_nvcc_comes_from_pypi_only_where_it_is_needed(monkeypatch, install_nvcc):
    for cuda, fetched in (("13.2", "13.4"), ("13.5", "13.5"), ("14.0", "14.0")):
        assert nvcc_requirements(torch_for(cuda)) == [
            f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={fetched}.*"
        ]
    assert nvcc_requirements(torch_for("12.8")) == nvcc_requirements(torch_for(None)) == []
    with monkeypatch.context() as variables:
        variables.setenv("FASTPOOL_CUDA", "0")
        assert nvcc_requirements(torch_for("13.2")) == []
    install_nvcc("13.0")
    assert nvcc_requirements(torch_for("13.2")) == []


def test_an_nvcc_of_another_major_version_is_not_used(install_nvcc):
    install_nvcc("12.6")
    assert nvcc_requirements(torch_for("13.0"))
    assert "nvcc is for CUDA 12.6" in choose_cuda(torch_for("13.0")).why_not


@pytest.mark.parametrize(("release", "fetches"), [("13.0", True), ("12.6", False)])
def test_an_nvcc_that_refuses_the_compiler_is_not_used(monkeypatch, install_nvcc, release, fetches):
    install_nvcc(release, only_host="g++-13")
    assert bool(nvcc_requirements(torch_for(release))) == fetches
    assert "Set CUDAHOSTCXX" in choose_cuda(torch_for(release)).why_not
    monkeypatch.setenv("CUDAHOSTCXX", "g++-13")
    assert choose_cuda(torch_for(release)).architectures == ["8.0+PTX"]


@pytest.mark.parametrize(
    ("release", "remedy"), [("12.8", "cuda-nvcc=12.8"), ("13.0", "pip install 'cuda-toolkit")]
)
def test_without_nvcc_the_build_says_how_to_get_one(monkeypatch, release, remedy):
    assert remedy in choose_cuda(torch_for(release)).why_not
    with pytest.raises(SystemExit, match=remedy):
        choose_cuda(torch_for(release, gpus=[90]))
    monkeypatch.setenv("FASTPOOL_CUDA", "1")
    with pytest.raises(SystemExit, match=remedy):
        choose_cuda(torch_for(release))


def test_rocm_is_named():
    assert "no kernels for AMD GPUs" in choose_cuda(torch_for(None, rocm="7.2")).why_not


def test_the_version_follows_the_changelog():
    released = "## 0.10.2 (2027-01-01)\n\n### Fixed\n\n## 0.1.0\n"
    assert version_of(f"# Changelog\n\n{released}") == "0.10.2"
    assert version_of(f"# Changelog\n\n## Unreleased\n\n{released}") == "0.11.0.dev0"


def output_of(source, *arguments):
    return subprocess.check_output([sys.executable, "-c", source, *arguments], text=True)


def test_the_report_survives_a_broken_driver():
    report = output_of(f"{BROKEN_DRIVER}\nfrom fastpool.__main__ import main; main()")
    assert "CUDA driver initialization failed" in report


@pytest.mark.parametrize("threads", [1, 5])
def test_the_kernels_run_on_torchs_threads(threads):
    assert int(output_of(COUNT_NEW_THREADS, str(threads))) == threads - 1


def test_the_op_library_has_no_openmp_of_its_own():
    command = ["nm", "-D", "--undefined-only", fastpool.LIBRARY_PATH]
    imports = subprocess.check_output(command, text=True)
    assert "torch_parallel_for" in imports
    assert not re.findall("GOMP_.*|omp_get.*|__kmpc.*", imports)


def test_the_libraries_load_with_the_libstdcxx_of_gcc_12():
    libraries = Path(fastpool.LIBRARY_PATH).parent.glob("*.so")
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", *libraries], text=True)
    assert max(map(int, re.findall(r"@GLIBCXX_3\.4\.(\d+)", imports))) <= 30
    assert max(map(int, re.findall(r"@CXXABI_1\.3\.(\d+)", imports))) <= 13


def test_a_torch_without_torchscripts_helpers_loses_only_scripting():
    source = """
import torch
del torch._jit_internal.boolean_dispatched, torch._jit_internal.BroadcastingList1
del torch.jit.annotations.BroadcastingList1
import fastpool
x = torch.arange(4.0).view(1, 2, 2)
print(fastpool.nn.MinPool2d(2)(x + 1).item(), fastpool.functional.max_pool2d(x, 2).item())
"""
    assert output_of(source).split() == ["1.0", "3.0"]
