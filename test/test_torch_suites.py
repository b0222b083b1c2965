"""PyTorch's own samples and error inputs for pooling, against our functions and modules."""

import pytest
import torch
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

import fastpool
import fastpool.functional as F
from examples import with_gradient

OPS = [info for info in op_db if info.name.startswith("nn.functional.") and "pool" in info.name]
MODULES = [info for info in module_db if "pool" in info.module_cls.__name__.lower()]


def pads_beyond_half_the_kernel(sample):
    """torch's one refusal here that we lift; see docs/differences.md."""
    window = [sample.kwargs.get(name) for name in ("kernel_size", "dilation", "padding")]
    if not all(isinstance(number, int) for number in window):
        return False
    kernel, dilation, padding = window
    return kernel // 2 < padding <= dilation * (kernel - 1)


def is_last_with_its_index(indices, name):
    places = indices.flatten(-int(name[-2]))
    return ~(places[..., :, None] == places[..., None, :]).triu(1).any(-1).view_as(indices)


def seeded(function, *args, **kwargs):
    def call(x):
        torch.manual_seed(1)
        return function(x, *args, **kwargs)

    return call


def both_of(info):
    name = info.name.removeprefix("nn.functional.")
    return getattr(F, name), getattr(torch.nn.functional, name)


def test_the_suites_were_found():
    assert len({info.name for info in OPS}) >= 17
    assert len(MODULES) >= 17


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("info", OPS, ids=lambda info: info.full_name)
def test_samples(info, dtype, device):
    ours, theirs = both_of(info)
    samples = list(info.sample_inputs(device, dtype))
    assert samples
    for sample in samples:
        got, expected = (
            with_gradient(seeded(each, *sample.args, **sample.kwargs), sample.input)
            for each in (ours, theirs)
        )
        if "unpool" in info.name:
            # torch gives a gradient to every value with a repeated index; we, only to the one kept.
            expected = expected[0], expected[1] * is_last_with_its_index(sample.args[0], info.name)
        assert_close(got, expected, msg=lambda text, sample=sample: f"{text}\n{sample.summary()}")


@pytest.mark.parametrize(
    "info", [info for info in OPS if info.error_inputs_func], ids=lambda info: info.full_name
)
def test_error_inputs(info, device):
    ours, _ = both_of(info)
    for error in info.error_inputs(device):
        sample = error.sample_input
        if "pad should be at most half" in error.error_regex and pads_beyond_half_the_kernel(
            sample
        ):
            continue
        with pytest.raises(error.error_type):
            ours(sample.input, *sample.args, **sample.kwargs)


@pytest.mark.parametrize("info", MODULES, ids=lambda info: info.name)
def test_module_samples(info, device):
    samples = info.module_inputs_func(
        info, device=device, dtype=torch.float64, requires_grad=False, training=True
    )
    assert samples
    for sample in samples:
        built, called = sample.constructor_input, sample.forward_input
        ours, theirs = (
            seeded(
                getattr(each, info.module_cls.__name__)(*built.args, **built.kwargs),
                *called.args[1:],
                **called.kwargs,
            )
            for each in (fastpool.nn, torch.nn)
        )
        got, expected = (with_gradient(each, called.args[0]) for each in (ours, theirs))
        if "LPPool" in info.name:
            # torch gives NaN to a negative element that no window reads.
            read = with_gradient(theirs, torch.ones_like(called.args[0]))[1] != 0
            expected = expected[0], expected[1].where(read, 0)
        assert_close(got, expected, equal_nan=True)
