"""The examples in the docs, the environment report, and the benchmarks' own checks."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fastpool
from backends import ROOT
from measure import measure
from rows import Row, read_workloads
from test_override import run_python
from untuned import untuned_rows
from wide import wide_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_of(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    return [each for each in blocks if hasattr(torch.jit, "script") or "jit.script" not in each]


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples_of(page)))
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_environment_report():
    report = subprocess.check_output([sys.executable, "-m", "fastpool"], text=True)
    for fact in (fastpool.__version__, torch.__version__, "instruction set", "CUDA architectures"):
        assert fact in report


def test_another_torch_is_refused_before_any_library_loads():
    result = run_python("""
        import torch
        torch.__version__ = "9.9.9"
        try:
            import fastpool
        finally:
            print("libfastpool" in open("/proc/self/maps").read())
    """)
    assert result.stdout == "False\n"
    assert re.search(r"torch is now 9\.9\.9.*\n.*pip install .*--no-cache-dir", result.stderr)


def test_the_core_imports_nothing_of_torchs():
    core = Path(fastpool.LIBRARY_PATH).with_name("libfastpool_core.so")
    imports = subprocess.check_output(["nm", "-DC", "--undefined-only", core], text=True)
    assert "memcpy" in imports
    assert not re.findall(r"\b(?:at|c10|torch)::.*|Sleef.*|GOMP.*", imports)


def test_the_standard_benchmark_has_all_its_rows():
    assert len(list(read_workloads("workloads.jsonl", "cpu"))) == 272


@pytest.mark.parametrize("random_rows", [untuned_rows, wide_rows])
def test_random_rows_follow_their_seed(random_rows):
    first, again, other = (list(random_rows(seed, 20, "cpu")) for seed in (1, 1, 2))
    assert first == again != other


def test_a_benchmark_row_is_checked_and_timed():
    row = Row("tiny", "max_pool2d", (1, 4, 8, 8), {"kernel_size": 2})
    result = measure(row, ["aten", "ort"], "cpu", 0.001)
    assert {"copy", "fastpool", "aten", "ort"} <= set(result)
    assert result["plan"]
