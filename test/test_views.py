"""Slices, crops, transposed batches and broadcasts are pooled where they lie."""

import pytest
import torch

import fastpool.functional as F
from cases import lay_out
from examples import allocations_of
from fastpool._plans import recorded_plans, steered

VIEWS = {
    "channel slice": lambda x: x[:, 16:48],
    "crop": lambda x: x[..., 2:-2, 2:-2],
    "transposed batch": lambda x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "broadcast batch": lambda x: x[:1].expand_as(x),
    "broadcast pixel": lambda x: x[..., :1, :1].expand_as(x),
    "expanded scalar": lambda x: x[:1, :1, :1, :1].expand_as(x),
}
POOLS = {
    "max 3 at stride 2": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max 5 at stride 1": lambda x: F.max_pool2d(x, 5, 1, 2),
    "average 3 at stride 1": lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "average 8": lambda x: F.avg_pool2d(x, 8),
    "global average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, 7),
}


def temporary_bytes(function, dense_function):
    return sum(allocations_of(function)) - sum(allocations_of(dense_function))


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("pool", POOLS)
def test_an_input_is_not_copied(pool, view, layout, backend):
    x = VIEWS[view](lay_out(torch.randn(3, 64, 36, 36, device=backend), layout, None))
    dense, pool = lay_out(x, layout, None), POOLS[pool]
    # torch makes the result of this one contiguous, so ours is converted.
    converted = pool(x).nbytes if (view, layout) == ("broadcast batch", "last") else 0
    torch.testing.assert_close(pool(x), pool(dense))
    assert temporary_bytes(lambda: pool(x), lambda: pool(dense)) <= x.nbytes / 8 + converted


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("source", ["cat", "sum"])
@pytest.mark.parametrize("pool", [name for name in POOLS if "stride" in name])
def test_a_gradient_is_not_copied(pool, source, layout, backend):
    x = lay_out(torch.randn(3, 32, 36, 36, device=backend), layout, None).requires_grad_()
    output = POOLS[pool](x)
    of_cat = lay_out(torch.randn(3, 80, *output.shape[2:], device=backend), layout, None)
    gradient = of_cat[:, 16:48] if source == "cat" else output.new_full((), 3).expand_as(output)
    dense = lay_out(gradient, layout, None)

    def backward(gradient):
        return torch.autograd.grad(output, x, gradient, retain_graph=True)[0]

    torch.testing.assert_close(backward(gradient), backward(dense))
    assert temporary_bytes(lambda: backward(gradient), lambda: backward(dense)) <= dense.nbytes / 8


@pytest.mark.parametrize("kernel", [(1, 2, 2), 2, (2, 18, 18)])
def test_a_video_is_pooled_in_the_order_that_it_was_decoded_in(kernel, backend):
    video = torch.randn(4, 6, 3, 36, 36, device=backend).transpose(1, 2)
    dense = video.contiguous()
    torch.testing.assert_close(F.avg_pool3d(video, kernel), F.avg_pool3d(dense, kernel))
    assert (
        temporary_bytes(lambda: F.avg_pool3d(video, kernel), lambda: F.avg_pool3d(dense, kernel))
        <= 0
    )


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("pool", POOLS)
def test_reading_in_place_changes_no_bit(pool, layout, backend):
    x = lay_out(torch.randn(3, 64, 36, 36, device=backend), layout, None)[:, 16:48, 2:-2, 2:-2]
    with steered(force=["in_place"]), recorded_plans() as plans:
        in_place = POOLS[pool](x)
    with steered(avoid=["in_place"]), recorded_plans() as others:
        assert POOLS[pool](x).equal(in_place)
    assert "in_place" not in str(others)
    assert "in_place" in str(plans) or "planes_as_channels" in plans


def test_one_column_of_an_image_pools_as_its_copy_does(backend):
    column = torch.randn(2, 10_000, 6, 5, device=backend)[..., 2:4, 2:3]
    with steered(force=["passes", "permute"]):
        pooled = F.adaptive_avg_pool2d(column, (3, 2))
    assert torch.equal(pooled, F.adaptive_avg_pool2d(column.contiguous(), (3, 2)))


def test_a_broadcast_of_more_than_the_memory_holds(device):
    x = torch.arange(64.0, device=device).view(1, 64, 1, 1).expand(4, 64, 1000, 1000)
    assert F.adaptive_avg_pool2d(x, 1).equal(x[..., :1, :1])
    assert sum(allocations_of(lambda: F.adaptive_avg_pool2d(x, 1))) < x.nbytes / 100
