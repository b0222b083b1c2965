"""What each op must return, rule by rule, and the cases where torch is wrong or refuses."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from examples import EXAMPLES, allocations_of, with_gradient

NAN, INF = math.nan, math.inf


def row(values, device, dtype=None):
    return torch.tensor([[values]], device=device, dtype=dtype)


def assert_row(tensor, expected):
    assert_close(tensor.flatten().cpu(), torch.tensor(expected, dtype=tensor.dtype), equal_nan=True)


def last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize(
    ("size", "arguments", "expected"),
    [
        (7, (2, 2, 0, 1, False), 3),
        (7, (2, 2, 0, 1, True), 4),
        (5, (2, 2, 1, 1, True), 3),  # a fourth window would start in the padding
        (9, (3, 2, 1, 2, False), 4),
        (2, (3, 2, 0, 1, True), 1),
    ],
)
def test_output_size(size, arguments, expected):
    assert F.max_pool1d(torch.zeros(1, size), *arguments).shape == (1, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_winners(dtype, backend):
    windows = [1, 2, 2, NAN, 9, NAN, -INF, -INF, -INF, -0.0, 0.0, -1, 0.0, -0.0, -1]
    x = row(windows, backend, dtype)
    values, indices = F.max_pool1d(x, 3, return_indices=True)
    assert_row(values, [2, NAN, -INF, 0, 0])
    assert_row(indices, [1, 5, 6, 9, 12])
    gradient = with_gradient(lambda x: F.max_pool1d(x, 3), x)[1]
    assert gradient.flatten().nonzero().flatten().tolist() == [1, 5, 6, 9, 12]


def test_ties_go_to_the_first_in_row_major_order(backend):
    x = torch.tensor([[[0.0, 1], [1, 0]]], device=backend)
    assert F.max_pool2d(x, 2, return_indices=True)[1].item() == 1


def test_a_padded_axis_of_length_one_counts_in_the_winner(backend):
    x = torch.randn(2, 1, 16, device=backend)
    got = with_gradient(lambda x: F.max_pool2d(x, (3, 16), 1, (1, 0)), x)
    assert_close(got, with_gradient(lambda x: x.amax(2, keepdim=True), x))


def test_changing_indices_makes_backward_raise(device):
    values, indices = F.max_pool2d(
        torch.randn(1, 4, 4, device=device).requires_grad_(), 2, return_indices=True
    )
    indices.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        values.sum().backward()


def test_average_counts_padding_but_not_the_overhang(backend):
    ones = torch.ones(1, 1, 6, device=backend)
    assert_row(F.avg_pool1d(ones, 3, 2, 1, True), [2 / 3, 1, 1, 1 / 2])
    assert_row(F.avg_pool1d(ones, 3, 2, 1, True, False), [1, 1, 1, 1])
    assert_row(F.avg_pool2d(ones, (1, 3), 2, (0, 1), True, False, 4), [0.5, 0.75, 0.75, 0.25])
    assert_row(F.sum_pool1d(ones, 3, 2, 1, ceil_mode=True), [2, 3, 3, 1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_a_window_of_ones_gives_exactly_one(dtype, backend):
    ones = torch.ones(1, 8, 130, dtype=dtype, device=backend)
    for kernel in range(1, 131):
        assert (F.avg_pool1d(ones, kernel, 1) == 1).all()
        assert (
            F.avg_pool1d(last(ones), kernel, 3, kernel // 2, count_include_pad=False) == 1
        ).all()
        assert (F.adaptive_avg_pool1d(ones, kernel) == 1).all()


def test_int64_average_truncates_toward_zero(backend):
    x = row([-1, -2, 1, 2, 2**62, 2], backend)
    assert_row(F.avg_pool1d(x, 2), [-1, 1, 2**61 + 1])
    assert F.avg_pool2d(row([-(2**63)], backend), 1, divisor_override=-1).item() == -(2**63)


@pytest.mark.parametrize("layout", [torch.clone, last])
def test_global_average_is_as_accurate_as_torchs(layout, backend):
    x = layout(torch.rand(1, 8, 400, 500, device=backend) + 1)
    exact = x.double().mean((2, 3), keepdim=True)
    assert (F.adaptive_avg_pool2d(x, 1) - exact).abs().max() <= 2 * torch.finfo().eps * 1.5


def test_adaptive_windows_overlap_and_may_outnumber_the_input(backend):
    assert_row(F.adaptive_avg_pool1d(row([0.0, 2, 4], backend), 2), [1, 3])
    assert_row(F.adaptive_avg_pool1d(row([0.0, 2], backend), 3), [0, 1, 2])


def test_lp(backend):
    assert_row(F.lp_pool1d(row([-1.0, -2], backend), 1, 2), [-3])
    assert_row(F.lp_pool1d(row([3.0, 4, 5], backend), 2, 2, ceil_mode=True), [5, 50**0.5])
    assert_row(F.lp_pool1d(row([-3.0, 2], backend), INF, 2), [3])
    assert_row(F.lp_pool1d(row([3.0, -2], backend), -INF, 2), [2])
    with pytest.raises(ValueError, match="norm_type"):
        F.lp_pool1d(row([1.0], backend), 0, 1)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("power", [0.5, 0.3, 1, 2, 3])
def test_lp_of_a_zero_sum_has_zero_gradient(power, create_graph, backend):
    x = row([0.0, 0], backend).requires_grad_()
    assert_row(
        torch.autograd.grad(F.lp_pool1d(x, power, 2), x, create_graph=create_graph)[0], [0, 0]
    )


def test_lp_gives_a_tensor_exponent_its_gradient(device):
    power = torch.nn.Parameter(torch.tensor(2.0, device=device))
    F.lp_pool2d(row([3.0, 4], device), power, (1, 2)).backward()
    assert_row(power.grad, [(9 * math.log(3) + 16 * math.log(4)) / 10 - 5 * math.log(25) / 4])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(), (1,), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_lp_takes_the_tensor_exponents_that_torch_takes(rank, leading, dtype, device):
    x = torch.randn(2, 3, *[5] * rank, device=device).relu().requires_grad_()
    shape = (*leading, *[1] * rank * bool(leading))
    power = (torch.rand(shape, dtype=dtype, device=device) * 2 + 1).requires_grad_()
    results = []
    for module in (F, torch.nn.functional):
        output = getattr(module, f"lp_pool{rank}d")(x, power, 2, None, True)
        results.append((output, torch.autograd.grad(output.sin().sum(), (x, power))))
    assert_close(*results, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("power", [0.5, 2.0, -1.0, np.array(3.0)])
def test_a_tensor_exponent_gives_what_the_number_does(power, device):
    def pools(x, power):
        padded = F.lp_pool1d(x, power, 3, 2, padding="same", dilation=2)
        empty = F.lp_pool1d(x[..., :1], power, 2, padding=1, dilation=2)
        return torch.cat([padded, empty, F.lp_pool1d(x[..., :2] * 0, abs(power), 2)], -1)

    x = torch.rand(2, 3, 9, device=device) + 0.5
    expected = with_gradient(lambda x: pools(x, power), x)
    assert_close(with_gradient(lambda x: pools(x, torch.tensor(float(power))), x), expected)
    large = torch.full((1, 1, 4), 300, dtype=torch.half, device=device)
    assert_close(F.lp_pool1d(large, torch.tensor(2.0), 4), large[..., :1] * 2)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_infinite_lp_has_the_strides_of_a_max(needs_gradient, device):
    x = last(torch.randn(2, 3, 8, device=device)).requires_grad_(needs_gradient)
    assert F.lp_pool1d(x, INF, 2).stride() == torch.max_pool1d(x.abs(), 2).stride()


def test_bfloat16_lp_keeps_a_nan(backend):
    assert F.lp_pool1d(row([-1.0, -2], backend, torch.bfloat16), 1.7, 2).isnan().all()


def test_unpool_size():
    x, indices = torch.ones(1, 1, 3), torch.tensor([[[0, 2, 4]]])
    assert F.max_unpool1d(x, indices, 3, 2, 1).shape == (1, 1, 5)
    assert F.max_unpool1d(x, indices, 3, 2, 1, (1, 1, 6)).shape == (1, 1, 6)
    for size in (3, 7):
        with pytest.raises(ValueError, match="output_size"):
            F.max_unpool1d(x, indices, 3, 2, 1, [size])


def test_unpool_to_an_empty_or_a_negative_size(device):
    x = torch.ones(1, 1, 2, 2, device=device)
    window = (torch.zeros_like(x, dtype=torch.int64), 1, 5, (3, 4))
    result, gradient = with_gradient(lambda x: F.max_unpool2d(x, *window, (0, 1)), x)
    assert result.shape == (1, 1, 0, 1)
    assert_row(gradient, [0] * 4)
    for error in (ValueError, RuntimeError):  # torch's, by its release
        with pytest.raises(error, match="negative"):
            F.max_unpool2d(x, *window)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_empty_batch(example, device):
    x = example.input(device=device)
    result, gradient = with_gradient(example.values, x[:0])
    assert result.shape == (0, *example.values(x).shape[1:])
    assert gradient.shape == x[:0].shape


def test_no_outputs_give_a_zero_gradient(device):
    for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d):
        result, gradient = with_gradient(
            lambda x, pool=pool: pool(x, 0), torch.randn(2, 3, 4, 4, device=device)
        )
        assert result.shape == (2, 3, 0, 0)
        assert not gradient.any()


def test_logical_nhwc_pools_through_views_with_no_copy(device):
    def step(nhwc):
        pooled = F.max_pool2d(nhwc.permute(0, 3, 1, 2), 3, 2, "same").permute(0, 2, 3, 1)
        (gradient,) = torch.autograd.grad(pooled, nhwc, weights)
        assert pooled.is_contiguous()
        assert gradient.is_contiguous()

    # Sizes that CUDA's allocator does not round.
    nhwc = torch.randn(2, 16, 16, 8, device=device, requires_grad=True)
    weights = torch.randn(2, 8, 8, 8, device=device)
    values_winners_and_gradient = [weights.nbytes, weights.numel(), nhwc.nbytes]
    assert sorted(allocations_of(lambda: step(nhwc))) == sorted(values_winners_and_gradient)


class TestWhereTorchIsWrong:
    def test_channels_last_float64_average_gradient(self, backend):
        x = torch.randn(1, 2, 4, 4, dtype=torch.float64)
        expected = with_gradient(lambda x: torch.nn.functional.avg_pool2d(x, 2, 1, 1), x)
        got = with_gradient(lambda x: F.avg_pool2d(x, 2, 1, 1), last(x).to(backend))
        assert_close(got, expected, check_device=False)

    @pytest.mark.parametrize("pool", [F.adaptive_max_pool1d, F.adaptive_avg_pool1d])
    def test_bfloat16_gradients_are_summed_in_float32(self, pool, backend):
        x = torch.ones(1, 1, 1, dtype=torch.bfloat16, device=backend, requires_grad=True)
        pool(x, 299).sum().backward()
        assert x.grad.item() == torch.tensor(299.0).bfloat16().item() == 300

    def test_channels_last_uint8(self, backend):
        x = torch.randint(256, (1, 4, 12, 12), dtype=torch.uint8, device=backend)
        assert_close(F.max_pool2d(last(x), 2), torch.nn.functional.max_pool2d(x.float(), 2).byte())

    def test_average_in_3d_works_as_in_2d(self, backend):
        ones = torch.ones(1, 1, 2, 2, 2, device=backend)
        assert F.avg_pool3d(ones.bfloat16(), 2).item() == 1
        assert_row(F.avg_pool3d(ones, 4, padding=1), [1 / 8])

    def test_indices_are_the_same_in_every_channel(self, backend):
        x = last(torch.full((1, 19, 4, 4, 4), -INF, device=backend))
        indices = F.max_pool3d(x, 2, return_indices=True)[1]
        assert indices.flatten(2).tolist() == [[[0, 2, 8, 10, 32, 34, 40, 42]] * 19]

    def test_a_window_with_no_real_tap(self, backend):
        x = torch.ones(1, 2, 1, device=backend)
        window = {"kernel_size": 2, "padding": 1, "dilation": 2}
        for pool, value in ((F.max_pool1d, -INF), (F.min_pool1d, INF)):
            (values, indices), gradient = with_gradient(
                lambda x, p=pool: p(x, **window, return_indices=True), x
            )
            assert_row(values, [value] * 2)
            assert_row(indices, [-1, -1])
            assert_row(gradient, [0, 0])
        assert_row(F.max_pool1d(x.to(torch.int16), **window), [-(2**15)] * 2)
        assert_row(F.min_pool1d(x.byte(), **window), [255] * 2)
        assert_row(F.sum_pool1d(x, **window), [0, 0])
        assert_row(F.avg_pool1d(x, **window, count_include_pad=False), [0, 0])
        for power in (2, -1, INF, -INF):
            assert_row(F.lp_pool1d(x, power, **window), [0, 0])

    def test_half_lp_does_not_overflow(self, backend):
        assert (
            F.lp_pool2d(torch.full((1, 2, 2), 300, dtype=torch.half, device=backend), 2, 2).item()
            == 600
        )

    def test_half_fractional_windows_are_float32s(self, backend):
        x = torch.randn(1, 4, 3000, 2, device=backend).half()
        samples = torch.rand(1, 4, 2, device=backend).half()
        half, single = (
            F.fractional_max_pool2d(x.to(t), 2, (2100, 1), None, True, samples.to(t))[1]
            for t in (torch.half, torch.float32)
        )
        assert_close(half, single)

    def test_unpool_keeps_the_last_of_a_repeated_index(self, backend):
        x = row([1.0, 2, 3], backend).requires_grad_()
        y = F.max_unpool1d(x, row([1, 1, 0], backend), 1)
        y.backward(row([10.0, 20, 30], backend))
        assert_row(y, [3, 2, 0])
        assert_row(x.grad, [0, 20, 10])

    @pytest.mark.parametrize("index", [2**32 + 3, -1, 4])
    def test_unpool_refuses_an_index_out_of_range(self, index, backend):
        if backend == "cuda":
            pytest.skip("a device-side assert ends the process; see test_cuda.py")
        with pytest.raises(RuntimeError, match=str(index)):
            F.max_unpool1d(row([1.0, 2], backend), row([0, index], backend), 2)

    @pytest.mark.parametrize("example", EXAMPLES, ids=str)
    def test_deterministic_mode(self, example, device):
        x = example.input(device=device)
        expected = with_gradient(example.call, x)
        torch.use_deterministic_algorithms(True)
        try:
            assert_close(with_gradient(example.call, x), expected, rtol=0, atol=0)
        finally:
            torch.use_deterministic_algorithms(False)

    def test_half_global_average_does_not_overflow(self, backend):
        x = torch.full((1, 2, 16, 56, 56), 60.0, dtype=torch.half, device=backend)
        assert_row(F.adaptive_avg_pool3d(x, 1), [60, 60])

    @pytest.mark.parametrize("size", [-5, [], 9 * 10**18])
    @pytest.mark.parametrize(
        "pool", [F.adaptive_avg_pool2d, F.adaptive_max_pool3d, F.adaptive_max_pool1d]
    )
    def test_absurd_adaptive_sizes(self, pool, size):
        x = torch.ones([2] * (int(pool.__name__[-2]) + 1))
        with pytest.raises((RuntimeError, ValueError), match="output_size"):
            pool(x, size)

    @pytest.mark.parametrize("example", EXAMPLES, ids=str)
    def test_a_scalar_input(self, example):
        extra = {"indices": torch.tensor(0)} if "unpool" in example.name else {}
        with pytest.raises((RuntimeError, IndexError, ValueError), match="input"):
            getattr(F, example.name)(torch.tensor(1.0), **example.arguments, **extra)
