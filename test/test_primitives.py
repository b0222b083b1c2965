"""The internal ops, which anyone can call with anything."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import fastpool.functional as F
from examples import FEW_EXAMPLES, with_gradient
from fastpool._primitives import PRIMITIVES

ops = torch.ops.fastpool


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "fastpool":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


def calls_of(function, x):
    """The primitives' calls in inference, backward and forward mode."""
    # A mode would otherwise be shown torch's ops.
    ours_only = mock.patch("fastpool._torch_functions.torch_takes", return_value=False)
    with ours_only, Recorder() as recorder, torch.autograd.forward_ad.dual_level():
        function(x)
        with_gradient(function, x)
        function(torch.autograd.forward_ad.make_dual(x, x.clone()))
    detached = lambda value: value.detach() if isinstance(value, torch.Tensor) else value  # noqa: E731
    return [(op, [detached(each) for each in args]) for op, args in recorder.calls]


def first_calls():
    calls = {}
    for example in FEW_EXAMPLES:
        for op, args in calls_of(example.values, example.input()):
            calls.setdefault((op, sum(isinstance(each, torch.Tensor) for each in args)), args)
    return [(op, args) for (op, _), args in calls.items()]


CALLS = first_calls()
each_call = pytest.mark.parametrize(("op", "args"), CALLS, ids=[op.name() for op, _ in CALLS])


def test_the_calls_cover_every_primitive():
    assert {op for op, _ in CALLS} == set(PRIMITIVES)


@each_call
def test_opcheck(op, args, device):
    args = [each.to(device) if isinstance(each, torch.Tensor) else each for each in args]
    outcomes = torch.library.opcheck(op, (args[0].clone().requires_grad_(), *args[1:]))
    assert set(outcomes.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (ops.max_pool2d.default, ([3, 3], [2, 2], [1, 1])),
        (ops.max_pool2d_with_indices.mode, ([3, 3], [2, 2], "same")),
        (ops.avg_pool2d.per_side, ([2, 2], [1, 1], [0, 1], False, True, None, [1, 1], [1, 0])),
        (ops.adaptive_avg_pool2d.default, ([3, 2],)),
        (ops.adaptive_max_pool2d.default, ([3, 2],)),
        (ops.lp_pool2d.default, (2.0, [2, 2])),
    ],
    ids=str,
)
def test_opcheck_of_public_ops(op, args, device):
    x = torch.randn(2, 3, 7, 6, device=device, requires_grad=True)
    assert set(torch.library.opcheck(op, (x, *args)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_lp_output_may_be_changed_in_place(dtype, device):
    x = torch.randn(2, 3, 6, 6, dtype=dtype, device=device)
    got = with_gradient(lambda x: F.lp_pool2d(x, 2, 2).sub_(2).relu_(), x)
    assert_close(got, with_gradient(lambda x: F.lp_pool2d(x, 2, 2).sub(2).relu(), x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_stored_programs_may_pass_the_lp_output_to_its_backward(dtype, backend):
    x = torch.rand(2, 3, 6, 6, dtype=dtype, device=backend)
    _, (_, *windows) = calls_of(lambda x: F.lp_pool2d(x, 2, 2), x)[0]
    output = ops._lp(x, *windows)
    gradient = torch.rand_like(output)
    (expected,) = torch.autograd.grad(F.lp_pool2d(x.requires_grad_(), 2, 2), x, gradient)
    got = ops._lp_backward(gradient, x.detach(), output, *windows)
    assert_close(got, expected, rtol=2 * torch.finfo(dtype).eps, atol=1e-6)


@each_call
def test_tensors_that_do_not_fit_are_refused(op, args):
    positions = [i for i, each in enumerate(args) if isinstance(each, torch.Tensor)]
    for i in positions:
        tensor = args[i]
        wrong = [tensor[..., 1:], tensor.to(torch.complex64), tensor.flatten()[0]]
        wrong += [tensor[1:], tensor.to("meta"), tensor.to(torch.int16)] * (i > 0)
        if i == 0 and op == ops._unpool_transposed.default:
            wrong[0] = tensor[1:]  # its plane may have any size that the indices fit
        for replacement in wrong:
            with pytest.raises(RuntimeError):
                op(*args[:i], replacement, *args[i + 1 :])


@each_call
def test_any_sizes_give_a_result_or_an_exception(op, args, backend):
    args = [each.to(backend) if isinstance(each, torch.Tensor) else each for each in args]
    i = next(i for i, each in enumerate(args) if isinstance(each, list))
    refused = 0
    for position in range(len(args[i])):
        for value in (-(2**63), -1, 0, 1, 2, 5, 2**61, 2**63 - 1):
            if backend == "cuda" and "unpool" in op.name() and 0 < value < 2**61:
                continue  # an index out of range is a device-side assert
            sizes = [*args[i][:position], value, *args[i][position + 1 :]]
            try:
                op(*args[:i], sizes, *args[i + 1 :])
            except RuntimeError:
                refused += 1
    assert refused >= 3 * len(args[i])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool2d(x, 7, 1, 3),
        lambda x: F.max_pool2d(x, 17, 2, 8),
        lambda x: F.max_pool2d(x, 2, return_indices=True)[0],
        lambda x: F.adaptive_max_pool2d(x, 4),
        lambda x: F.fractional_max_pool2d(x, 2, 5),
    ],
)
def test_arbitrary_winners_stay_in_their_own_plane(pool, channels_last, dtype, backend):
    x = torch.randn(3, 40, 9, 9, dtype=dtype, device=backend)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    rng = np.random.default_rng(0)
    by_winners = {ops._scatter.default, ops._gather.default}
    calls = [(op, args) for op, args in calls_of(pool, x) if op in by_winners]
    assert {op for op, _ in calls} == by_winners
    for op, (source, winners, *rest) in calls:
        wild = rng.choice(
            [-(2**63), -(2**31), -1, 0, 8, 81, 90, 255, 2**32 + 3, 2**63 - 1], winners.shape
        )
        source = torch.zeros_like(source)
        source[1, 5] = 1
        result = op(source, torch.from_numpy(wild).to(winners), *rest)
        result[1, 5] = 0
        assert not result.any()


@pytest.mark.parametrize("sample", [float("nan"), float("inf"), -float("inf"), 1e30, -7.5, 1.0])
def test_any_random_sample_gives_windows_inside_the_plane(sample, backend):
    x = torch.randn(2, 3, 11, 9, device=backend, requires_grad=True)
    samples = torch.full((2, 3, 2), sample, device=backend)
    values, indices = F.fractional_max_pool2d(x, 3, (7, 4), None, True, samples)
    assert values.equal(x.flatten(2).gather(2, indices.flatten(2)).view_as(values))
    assert torch.autograd.grad(values.sum(), x)[0].sum((2, 3)).eq(28).all()
