"""Derivatives of every order and mode, and what they keep in memory."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import fastpool.functional as F
from examples import EXAMPLES, ops_run_by, with_gradient


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_first_and_second_derivatives(example, device):
    x = example.input(torch.float64, device).requires_grad_()
    assert gradcheck(
        example.values, x, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert gradgradcheck(example.values, x, check_fwd_over_rev=True, fast_mode=True)


def saved_by(function, x):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        output = function(x.requires_grad_())
    return output, saved


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        ((3, 3), torch.uint8),
        ((15, 17), torch.uint8),
        ((1, 255), torch.uint8),
        ((16, 16), torch.int32),
        ((1, 256), torch.int32),
    ],
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_max_saves_only_its_winners(kernel, dtype, channels_last, backend):
    # Rising values make each window's last tap win, which has the largest offset.
    x = torch.arange(8.0 * 18 * 258, device=backend).reshape(1, 8, 18, 258)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    output, saved = saved_by(lambda x: F.max_pool2d(x, kernel, 1), x)
    assert [(each.dtype, each.shape) for each in saved] == [(dtype, output.shape)]
    expected = with_gradient(lambda x: torch.nn.functional.max_pool2d(x, kernel, 1), x)
    assert_close(with_gradient(lambda x: F.max_pool2d(x, kernel, 1), x), expected)


def test_small_adaptive_windows_save_one_byte():
    assert (
        saved_by(lambda x: F.adaptive_max_pool2d(x, 4), torch.randn(1, 13, 13))[1][0].dtype
        == torch.uint8
    )


@pytest.mark.parametrize("pool", [F.avg_pool2d, F.sum_pool2d, F.adaptive_avg_pool2d])
def test_sums_save_nothing(pool):
    assert saved_by(lambda x: pool(x, 2), torch.randn(1, 4, 4))[1] == []


@pytest.mark.parametrize("pool", [F.max_pool2d, F.adaptive_max_pool2d])
def test_inference_finds_no_winners(pool):
    x = torch.randn(1, 4, 4, requires_grad=True)
    for mode in (torch.no_grad, torch.inference_mode):
        assert "fastpool::_argmax" not in ops_run_by(mode()(lambda: pool(x, 2)))
    assert "fastpool::_max" in ops_run_by(lambda: pool(x.detach(), 2))


def test_saved_tensors_are_released():
    y = F.max_pool2d(torch.randn(1, 4, 4, requires_grad=True), 2).sum()
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_the_output_may_be_changed_in_place():
    x = torch.randn(1, 4, 4)
    expected = with_gradient(lambda x: torch.nn.functional.max_pool2d(x, 2).relu_(), x)
    assert_close(with_gradient(lambda x: F.max_pool2d(x, 2).relu_(), x), expected)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_checkpointing_and_inference_mode(example, device):
    x = example.input(device=device)
    expected = with_gradient(example.expected, x)
    assert_close(
        with_gradient(lambda x: checkpoint(example.call, x, use_reentrant=False), x), expected
    )
    with torch.inference_mode():
        assert_close(example.call(x.clone()), expected[0])
