"""Planes that are cut into several bands and tiles, which random calls are too small for.

Values and gradients are small integers, so ties are common and every sum is exact in any order.
"""

import pytest
import torch
import torch.nn.functional as T

import fastpool.functional as F
from cases import lay_out
from fastpool._plans import recorded_plans, steered

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
MAXIMA = {
    "long overlaps": ("max_pool2d", (2, 3, 150, 131), (9, 1, 4)),
    "small planes": ("max_pool2d", (3, 37, 13, 20), (5, 1, 2)),
    "too many taps for offsets": ("max_pool2d", (1, 2, 170, 90), (17, 2, 8)),
    "channels in groups": ("max_pool2d", (1, 150, 45, 70), (5, 1, 2)),
    "padded tiling": ("max_pool2d", (2, 19, 90, 101), (4, 4, 2)),
    "dilated": ("max_pool2d", (1, 3, 140, 75), (3, 2, 1, 5)),
    "long line": ("max_pool1d", (2, 2, 30_011), (7, 3, 2)),
    "long line in fours": ("max_pool1d", (2, 2, 30_011), (4, 4, 1)),
    "few bins": ("adaptive_max_pool3d", (1, 5, 30, 41, 37), ((4, 7, 5),)),
    "enlarging bins": ("adaptive_max_pool2d", (1, 3, 700, 9), ((90, 20),)),
    "skipped rows": ("max_pool2d", (2, 3, 900, 40), ((3, 2), (40, 2))),
    "volume": ("max_pool3d", (1, 2, 21, 33, 35), (3, 2, 1)),
}


def small_integers(shape, most):
    return torch.randint(-most, most + 1, shape).double()


def assert_like_torch(ours, theirs, x, dtype, layout, device):
    expected, indices = theirs(x.requires_grad_(), return_indices=True)
    gradient = small_integers(expected.shape, 2)
    (sent,) = torch.autograd.grad(expected, x, gradient)
    x = lay_out(x.detach().to(device, dtype), layout, None).requires_grad_()
    with_indices, got_indices = ours(x, return_indices=True)
    assert got_indices.cpu().equal(indices)
    for got in (ours(x), with_indices):
        assert got.cpu().equal(expected.to(dtype))
        assert torch.autograd.grad(got, x, gradient.to(got))[0].cpu().equal(sent.to(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("kind", MAXIMA)
def test_gradients_reach_their_winners(kind, layout, dtype, backend):
    name, shape, arguments = MAXIMA[kind]

    def bound(module):
        return lambda x, **more: getattr(module, name)(x, *arguments, **more)

    with steered(force=["scatter"]):
        assert_like_torch(bound(F), bound(T), small_integers(shape, 60), dtype, layout, backend)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "kernel", "size"),
    [((2, 2, 161, 97), 3, (81, 49)), ((5, 70, 9, 11), 3, (4, 1)), ((1, 2, 35, 27, 19), 3, 9)],
)
def test_fractional_gradients_reach_their_winners(shape, kernel, size, dtype, backend):
    rank = len(shape) - 2
    samples = torch.randint(1, 8, (*shape[:2], rank)) / 8 + 1 / 64  # exact in every dtype

    def bound(module):
        pool = getattr(module, f"fractional_max_pool{rank}d")
        return lambda x, **more: pool(x, kernel, size, _random_samples=samples.to(x), **more)

    assert_like_torch(bound(F), bound(T), small_integers(shape, 60), dtype, "first", backend)


AVERAGES = {
    "long bins on long lines": ("adaptive_avg_pool1d", (3, 3, 20_011), (1_500,)),
    "short bins on one line": ("adaptive_avg_pool1d", (1, 1, 20_011), (7_001,)),
    "enlarging bins": ("adaptive_avg_pool1d", (1, 2, 5_003), (7_001,)),
    "bins of over a vector": ("adaptive_avg_pool1d", (2, 19, 391), (42,)),
    "a long line with gaps": ("avg_pool1d", (2, 1, 40_009), (5, 24, 2)),
    "a long line with overlaps": ("avg_pool1d", (1, 1, 40_009), (36, 5, 18, True, False)),
    "global, of odd channels": ("adaptive_avg_pool2d", (3, 513, 5, 7), (1,)),
    "global, of few channels": ("adaptive_avg_pool2d", (2, 3, 61, 47), (1,)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize("kind", AVERAGES)
def test_gradients_reach_their_windows(kind, layout, dtype, backend):
    name, shape, arguments = AVERAGES[kind]
    x = small_integers(shape, 60).requires_grad_()
    ours = lay_out(x.detach().to(backend, dtype), layout, None).requires_grad_()
    expected, got = getattr(T, name)(x, *arguments), getattr(F, name)(ours, *arguments)
    gradient = small_integers(expected.shape, 2)
    expected.backward(gradient)
    got.backward(gradient.to(got))
    torch.testing.assert_close((got.cpu(), ours.grad.cpu()), (expected.to(dtype), x.grad.to(dtype)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize(
    "shape",
    [
        (2, 3, 5, 21, 43),
        (3, 2, 1, 1, 700),
        (2, 7, 3, 9, 31),
        (2, 1500, 1, 1, 3),
        (1, 131, 2, 9, 11),
    ],
)
def test_a_result_is_converted_to_the_layout_that_torch_gives(shape, dtype, backend):
    x = torch.randint(100, shape, device=backend).to(dtype)
    got = F.adaptive_max_pool3d(x.contiguous(memory_format=torch.channels_last_3d), shape[2:])
    assert got.is_contiguous()
    assert got.equal(x)


def test_windows_of_one_tap_are_a_copy():
    x = torch.randn(2, 5, 30, 41)
    with recorded_plans() as plans:
        assert F.max_pool2d(x, 1, (2, 3)).equal(x[..., ::2, ::3])
    assert plans == ["copy"]
