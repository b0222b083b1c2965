"""What only a real GPU shows: streams, graphs, synchronisation and device-side asserts."""

import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from backends import HAS_GPU
from examples import EXAMPLES, with_gradient
from test_override import run_python

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU and a build with CUDA")


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_graph_capture_on_a_side_stream(example):
    x, stream = example.input(device="cuda"), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradient(example.call, x)
    graph = torch.cuda.CUDAGraph()
    # A capture fails on any synchronisation, and on any launch on another stream.
    with torch.cuda.graph(graph, stream=stream):
        captured = with_gradient(example.call, x)
    x.copy_(example.input(device="cuda"))
    graph.replay()
    assert_close(captured, with_gradient(example.call, x), rtol=0, atol=0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_on_another_gpu():
    x = torch.randn(2, 3, 8, 8, device="cuda:1")
    assert_close(F.max_pool2d(x, 2), torch.max_pool2d(x, 2))
    assert torch.cuda.current_device() == 0


def test_an_index_out_of_range_is_a_device_side_assert():
    result = run_python("""
        import torch, fastpool.functional as F
        x = torch.ones(1, 1, 2, device="cuda")
        F.max_unpool1d(x, torch.tensor([[[0, 2**32 + 3]]], device="cuda"), 2)
        torch.cuda.synchronize()
    """)
    assert "device-side assert" in result.stderr
