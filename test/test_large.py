"""Sizes past 32 bits and past a CUDA grid dimension. The slow ones need about 18 GB of memory."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from examples import with_gradient

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    "shape", [(70_000, 2, 2, 2), (1, 70_000, 2, 2), (1, 2, 140_000, 2), (1, 2, 2, 140_000)]
)
def test_more_planes_or_rows_than_a_grid_dimension(shape, layout, backend):
    x = torch.randn(shape, device=backend).contiguous(memory_format=layout)
    for name in ("max_pool2d", "avg_pool2d"):
        pools = (partial(getattr(each, name), kernel_size=2) for each in (F, torch.nn.functional))
        assert_close(*(with_gradient(pool, x) for pool in pools))


def test_more_than_two_to_the_24_rows(device):
    x = torch.randn(1, 1, 16_777_217, 2, device=device).contiguous(
        memory_format=torch.channels_last
    )
    assert F.max_pool2d(x, 1).equal(x)


def zeros_with_marks(shape, layout, dtype, device):
    """Zeros but for a 4 in the first element and an 8 in the last."""
    x = torch.empty(shape, dtype=dtype, device=device, memory_format=layout).zero_()
    x[0, 0, 0, 0], x[-1, -1, -1, -1] = 4, 8
    return x


def assert_only_marks(tensor, first, last):
    assert (tensor[0, 0, 0, 0].item(), tensor[-1, -1, -1, -1].item()) == (first, last)
    assert tensor.count_nonzero().item() == 2


HUGE_SHAPES = {
    "many planes": ((190, 64, 64, 2934), LAYOUTS),
    "many pixels": ((1, 2, 32_770, 32_768), [torch.channels_last]),
    "one plane": ((1, 1, 65_538, 32_768), [torch.contiguous_format]),
}
each_huge_shape = pytest.mark.parametrize(
    ("shape", "layout"),
    [
        pytest.param(s, each, id=f"{name} {each}")
        for name, (s, layouts) in HUGE_SHAPES.items()
        for each in layouts
    ],
)


@pytest.mark.slow
@each_huge_shape
@pytest.mark.parametrize(
    ("pool", "scale", "count"), [(F.max_pool2d, 1, 1), (F.avg_pool2d, 0.25, 4)]
)
def test_small_windows(shape, layout, pool, scale, count, device):
    x = zeros_with_marks(shape, layout, torch.bfloat16, device).requires_grad_()
    assert x.numel() > 2**31
    assert_only_marks(pool(x.detach(), 2), 4 * scale, 8 * scale)
    y = pool(x, 2)
    assert_only_marks(y, 4 * scale, 8 * scale)
    (gradient,) = torch.autograd.grad(y, x, y.detach())
    assert (gradient[0, 0, 0, 0].item(), gradient[-1, -1, -1, -1].item()) == (
        4 * scale**2,
        8 * scale**2,
    )
    assert gradient.count_nonzero().item() == 2 * count


@pytest.mark.slow
@each_huge_shape
def test_global_windows(shape, layout, device):
    x = zeros_with_marks(shape, layout, torch.bfloat16, device).requires_grad_()
    plane = shape[2] * shape[3]
    y, indices = F.adaptive_max_pool2d(x, 1, return_indices=True)
    assert (y[-1, -1].item(), indices[-1, -1].item()) == (8, plane - 1)
    (gradient,) = torch.autograd.grad(y[-1, -1], x)
    assert (gradient[-1, -1, -1, -1].item(), gradient.count_nonzero().item()) == (1, 1)
    del gradient
    y = F.adaptive_avg_pool2d(x, 1)
    assert y[-1, -1].item() == pytest.approx((12 if y.numel() == 1 else 8) / plane, rel=2**-7)
    (gradient,) = torch.autograd.grad(y.sum(), x)
    assert [bound.item() for bound in gradient.aminmax()] == pytest.approx(
        [1 / plane] * 2, rel=2**-7
    )


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 2])
def test_indices_past_32_bits(channels, device):
    shape = (1, channels, 65_540, 65_536)
    x = zeros_with_marks(shape, torch.channels_last, torch.uint8, device)
    values, indices = F.max_pool2d(x, (2, 2), (2, 65_534), return_indices=True)
    assert_only_marks(values, 4, 8)
    assert indices[-1, -1, -1, -1].item() == shape[2] * shape[3] - 1 > 2**32
    assert_only_marks(F.max_pool2d(x, 4), 4, 8)


@pytest.mark.slow
def test_unpooling_into_a_plane_past_32_bits(device):
    x = torch.tensor([[[[4.0, 8]]]], dtype=torch.bfloat16, device=device, requires_grad=True)
    size = (65_538, 32_768)
    indices = torch.tensor([[[[0, size[0] * size[1] - 1]]]], device=device)
    y = F.max_unpool2d(x, indices, (size[0], size[1] // 2))
    assert_only_marks(y, 4, 8)
    assert torch.autograd.grad(y, x, y.detach())[0].equal(x)
