"""Arguments as people pass them, and as they should not."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import fastpool.functional as F
from examples import with_gradient

X = torch.randn(2, 3, 8, 8)
LARGEST = 2**31 - 1


@pytest.mark.parametrize(
    "form",
    [
        lambda n: [n],
        lambda n: (n, n),
        lambda n: [n, n],
        lambda n: torch.Size([n, n]),
        np.int64,
        lambda n: (np.int32(n), np.uint8(n)),
        lambda n: np.array([n, n]),
        torch.tensor,
    ],
)
def test_every_form_of_an_int_gives_the_same(form):
    for pool in (F.max_pool2d, F.min_pool2d, F.avg_pool2d, F.sum_pool2d):
        assert_close(
            pool(X, form(3), form(2), form(1), dilation=form(2)), pool(X, 3, 2, 1, dilation=2)
        )
    for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d):
        assert_close(pool(X, form(3)), pool(X, 3))
    assert_close(F.lp_pool2d(X, np.float32(2), form(2)), F.lp_pool2d(X, 2, 2))
    values, indices = F.max_pool2d(X, 2, return_indices=True)
    assert_close(F.max_unpool2d(values, indices, form(2)), F.max_unpool2d(values, indices, 2))


def test_forms_of_stride_and_padding():
    assert_close(F.max_pool2d(X, 2, ()), F.max_pool2d(X, 2, None))
    assert_close(F.max_pool2d(X, 3, 1, "valid"), F.max_pool2d(X, 3, 1))
    assert_close(F.max_pool2d(X, 3, 1, "same"), F.max_pool2d(X, 3, 1, 1))
    assert_close(F.max_pool2d(X, 3, 2, "same"), F.max_pool2d(X, 3, 2, [[0, 1], [0, 1]]))
    assert_close(
        F.max_pool2d(X, 3, 2, ((0, 1), 1)), F.max_pool2d(X, 3, 2, np.array([[0, 1], [1, 1]]))
    )
    assert F.max_pool2d(X, 3, 1, 2, 2).shape == X.shape
    assert F.adaptive_max_pool2d(X, (None, np.int64(2))).shape == (2, 3, 8, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.max_pool2d(X, 0), RuntimeError, r"max_pool2d.*kernel_size.*\[0, 0\]"),
        (lambda: F.max_pool2d(X, ()), RuntimeError, r"max_pool2d.*kernel_size.*\[\]"),
        (lambda: F.max_pool2d(X, (2, 2, 2)), RuntimeError, r"kernel_size.*\[2, 2, 2\]"),
        (lambda: F.max_pool2d(X, 9), RuntimeError, r"kernel_size \[9, 9\].*\[2, 3, 8, 8\]"),
        (lambda: F.max_pool2d(X, 2**31), RuntimeError, "kernel_size.*2147483648"),
        (lambda: F.max_pool2d(X, 2, 2**63 - 1), RuntimeError, "stride.*9223372036854775807"),
        (lambda: F.max_pool2d(X, 2, -(2**63)), RuntimeError, "stride.*-9223372036854775808"),
        (lambda: F.max_pool2d(X, 2**63), ValueError, "max_pool2d.*kernel_size.*64 bits"),
        (lambda: F.max_pool2d(X, 2.0), TypeError, r"max_pool2d.*kernel_size.*2\.0"),
        (lambda: F.max_pool2d(X, True), TypeError, "kernel_size.*True"),
        (lambda: F.max_pool2d(X, None), TypeError, "kernel_size.*None"),
        (lambda: F.max_pool2d(X, "2"), TypeError, "kernel_size.*'2'"),
        (lambda: F.max_pool2d(X, 2, ceil_mode=1), TypeError, "ceil_mode.*1"),
        (lambda: F.max_pool2d(X.numpy(), 2), TypeError, "input.*Tensor"),
        (lambda: F.max_pool2d(X, 2, 0), RuntimeError, r"stride.*\[0, 0\]"),
        (lambda: F.max_pool2d(X, 2, dilation=0), RuntimeError, r"dilation.*\[0, 0\]"),
        (lambda: F.max_pool2d(X, 2, padding=-1), RuntimeError, r"padding.*\[-1, -1\]"),
        (lambda: F.max_pool2d(X, 3, padding=5, dilation=2), RuntimeError, "padding.*0 to 4.*5"),
        (lambda: F.max_pool2d(X, 3, padding=((0, 3), (0, 0))), RuntimeError, "padding.*0 to 2"),
        (lambda: F.max_pool2d(X, 3, padding=((0, 1),)), RuntimeError, "padding.*pair"),
        (lambda: F.max_pool2d(X, 3, padding=((0, 1, 1), (0, 1))), RuntimeError, "padding.*pair"),
        (lambda: F.max_pool2d(X, 3, padding="full"), RuntimeError, "padding.*'full'"),
        (lambda: F.avg_pool2d(X, 3, padding="same", ceil_mode=True), RuntimeError, "ceil_mode"),
        (lambda: F.sum_pool2d(X, 3, padding="valid", ceil_mode=True), RuntimeError, "ceil_mode"),
        (lambda: F.avg_pool2d(X, 2, divisor_override=0), RuntimeError, "divisor_override.*0"),
        (lambda: F.avg_pool2d(X.long(), 2, divisor_override=2**60), RuntimeError, "divisor"),
        (lambda: F.avg_pool2d(X.int(), 2), NotImplementedError, "avg_pool2d.*Int"),
        (lambda: F.avg_pool2d(X[0, 0], 2), IndexError, r"input.*\[8, 8\]"),
        (lambda: F.max_pool1d(X, 2), RuntimeError, r"max_pool1d.*input.*\[2, 3, 8, 8\]"),
        (lambda: F.max_pool2d(X[:, :0], 2), RuntimeError, r"empty.*\[2, 0, 8, 8\]"),
        (
            lambda: F.adaptive_max_pool2d(X[..., :0], 2),
            RuntimeError,
            r"adaptive_max_pool2d\(.*empty",
        ),
        (lambda: F.adaptive_max_pool2d(X, None), TypeError, "output_size.*None"),
        (lambda: F.adaptive_max_pool2d(X, 2**40), RuntimeError, "too many elements"),
        (lambda: F.lp_pool2d(X, float("nan"), 2), ValueError, "norm_type.*nan"),
        (lambda: F.lp_pool2d(X, "2", 2), TypeError, "norm_type.*'2'"),
        (lambda: F.fractional_max_pool2d(X, 2), ValueError, "output_size or output_ratio"),
        (lambda: F.fractional_max_pool2d(X, 2, 8), RuntimeError, r"output_size \[8, 8\]"),
        (lambda: F.fractional_max_pool2d(X, 2, 2**63 - 1), RuntimeError, "output_size"),
        (
            lambda: F.fractional_max_pool2d(X, 2, 3, _random_samples=X[:1, :, 0, :2]),
            RuntimeError,
            "random_samples",
        ),
        (lambda: F.max_unpool2d(X, X.int(), 2), RuntimeError, "indices.*Long.*Int"),
        (lambda: F.max_unpool2d(X, X[:1].long(), 2), RuntimeError, r"indices.*\[1, 3, 8, 8\]"),
        (lambda: F.max_unpool2d(X, X.long(), 2, output_size=[1, 2, 3]), ValueError, "output_size"),
        (lambda: F.max_unpool2d(X, X.long(), LARGEST), RuntimeError, "too many elements"),
        (lambda: F.min_pool2d(X.to_sparse(), 2), NotImplementedError, "min_pool2d.*[sS]parse"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_largest_arguments_give_the_right_result(backend):
    x = torch.randn(2, 8, 3, 4, dtype=torch.float64, device=backend)
    whole = {"kernel_size": LARGEST, "stride": LARGEST, "padding": LARGEST // 2}
    first = {"kernel_size": LARGEST, "stride": LARGEST, "dilation": LARGEST - 1, "padding": "same"}
    for ours, theirs in (
        (lambda x: F.max_pool2d(x, **whole), lambda x: x.amax((2, 3), True)),
        (lambda x: F.sum_pool2d(x, **whole), lambda x: x.sum((2, 3), True)),
        (lambda x: F.avg_pool2d(x, **whole) * LARGEST**2, lambda x: x.sum((2, 3), True)),
        (lambda x: F.max_pool2d(x, 1, LARGEST, dilation=LARGEST), lambda x: x[..., :1, :1]),
        (
            lambda x: F.max_pool2d(x, LARGEST, 1, "same"),
            lambda x: x.amax((2, 3), True).expand_as(x),
        ),
        (lambda x: F.sum_pool2d(x, **first), lambda x: x[..., 1:2, 2:3]),
    ):
        assert_close(with_gradient(ours, x), with_gradient(theirs, x))


def test_a_huge_dilation_has_a_quick_backward(backend):
    gap = 2**18
    x = torch.randn(1, 1, 3 * gap, device=backend)
    got = with_gradient(lambda x: F.sum_pool1d(x, 2, 1, dilation=gap), x)
    assert_close(got, with_gradient(lambda x: x[..., :-gap] + x[..., gap:], x))
