"""Writes the docstring of each pooling function and module, so that each fact is stated once."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from fastpool._families import MODULES, POOLINGS, Pooling

_REDUCTIONS = {
    "max": "the largest value in each window",
    "min": "the smallest value in each window",
    "average": "the mean of each window",
    "sum": "the sum of each window",
    "lp": "`(sum of x ** p) ** (1 / p)` of each window",
}
_SUMMARIES = {
    "regular": "Takes {reduction} of a {rank}d input.",
    "adaptive": "Cuts a {rank}d input into `output_size` windows, and takes {reduction}.",
    "fractional": "Spaces windows over a {rank}d input at random, and takes {reduction}.",
    "unpooled": (
        "Puts each value that a {rank}d max pool chose back at its index, among zeros. Of several "
        "values with one index, the last stays."
    ),
}
_AXES = {1: "width", 2: "height, width", 3: "depth, height, width"}
_ARGUMENTS = {
    "input": "A tensor of shape `(batch, channels, {axes})`. The batch may be missing.",
    "indices": "The indices that the max pool returned with `input`.",
    "norm_type": (
        "The exponent p. If it is infinite, the result is the largest or smallest `abs(x)`."
    ),
    "kernel_size": "The size of a window: one int, or one for each axis.",
    "stride": "The step from one window to the next. The default is `kernel_size`.",
    "padding": (
        "How far windows reach past the input's edges: one int, one for each axis, or a `(before, "
        'after)` pair for each axis. `"same"` gives `ceil(size / stride)` outputs, and `"valid"` '
        "means none."
    ),
    "dilation": "The step from one element of a window to the next.",
    "ceil_mode": "Whether to keep a last window that hangs over the end.",
    "count_include_pad": "Whether padding counts toward the number that a sum is divided by.",
    "divisor_override": "A number to divide each sum by, in the place of the window's size.",
    "output_size": "The size of the result: one int, or one for each axis.",
    "output_ratio": (
        "The size of the result as a fraction of the input's, if there is no `output_size`."
    ),
    "return_indices": (
        "Whether to also return the index of each value within its flattened `({axes})` plane."
    ),
    "_random_samples": (
        "Numbers in [0, 1), of shape `(batch, channels, {rank})`, that place the windows. The "
        "default is a new random draw in each call."
    ),
    "running_mean": "The norm's mean for each channel, updated in place if `use_batch_stats`.",
    "running_var": "The norm's variance for each channel, updated in the same way.",
    "weight": "The norm's scale for each channel, which may be negative or zero.",
    "bias": "The norm's shift for each channel.",
    "use_batch_stats": "Whether to normalize by the statistics of `input`, as in training.",
    "momentum": "The share of the batch's statistics in the updated running ones.",
    "eps": "What is added to the variance.",
    "activation": '`"none"`, `"relu"`, `"relu6"` or `"leaky_relu"`.',
    "negative_slope": 'The slope of `"leaky_relu"` below zero.',
}
#: Where an argument means something else for one kind of window.
_ARGUMENTS_BY_WINDOWS = {
    "adaptive": {"output_size": f"{_ARGUMENTS['output_size']} `None` in a tuple keeps that axis."},
    "unpooled": {
        "padding": "The padding of the max pool: one int, or one for each axis.",
        "output_size": "The size of the max pool's input, where several sizes would have fitted.",
    },
}
#: The arguments of an example, and the size that they make of an axis of 16.
_EXAMPLES = {
    "regular": ('kernel_size=3, stride=2, padding="same"', 8),
    "adaptive": ("output_size=5", 5),
    "fractional": ("kernel_size=2, output_ratio=0.75", 12),
    "unpooled": ("kernel_size=2", 16),
}


def _summary(pooling: Pooling) -> str:
    reduction = _REDUCTIONS[pooling.family.reduction]
    summary = _SUMMARIES[pooling.family.windows].format(rank=pooling.rank, reduction=reduction)
    return summary + " Returns the values and their indices." * pooling.with_indices


def _arguments(pooling: Pooling, function: Callable[..., Any], **special: str) -> list[str]:
    meanings = _ARGUMENTS | _ARGUMENTS_BY_WINDOWS.get(pooling.family.windows, {}) | special
    lines = []
    for name in inspect.signature(function).parameters:
        if name != "self":
            meaning = meanings[name].format(rank=pooling.rank, axes=_AXES[pooling.rank])
            lines += textwrap.wrap(f"{name}: {meaning}", 84, subsequent_indent="    ")
    return lines


def _example(pooling: Pooling, call: str) -> list[str]:
    """`call` is the source of a call, with places for its tensors and its other arguments."""
    arguments, size = _EXAMPLES[pooling.family.windows]
    if pooling.family.reduction == "lp":
        arguments = f"norm_type=2, {arguments}"
    tensors, steps = "x", [f"x = torch.randn{(2, 3, *[16] * pooling.rank)}"]
    if pooling.family.windows == "unpooled":
        tensors = "pooled, indices"
        pool = f"fastpool.functional.max_pool{pooling.rank}d"
        steps.append(f"{tensors} = {pool}(x, 2, return_indices=True)")
    results = "y, indices" if pooling.with_indices else "y"
    steps += [f"{results} = {call.format(tensors=tensors, arguments=arguments)}", "y.shape"]
    shape = f"torch.Size({[2, 3, *[size] * pooling.rank]})"
    return [*(f">>> {step}" for step in ["import torch, fastpool", *steps]), shape]


def _joined(summary: str, sections: dict[str, list[str]]) -> str:
    bodies = ["\n    ".join([f"{title}:", *lines]) for title, lines in sections.items()]
    return "\n\n".join([textwrap.fill(summary, 88), *bodies])


def of_function(name: str, function: Callable[..., Any]) -> str:
    pooling = POOLINGS[name.removeprefix("fused_")]
    summary = _summary(pooling)
    special = {
        "norm_type": f"{_ARGUMENTS['norm_type']} It may be a tensor, such as a parameter with one "
        "exponent for each channel."
    }
    if pooling.with_indices:
        special["return_indices"] = "Has no effect."
    if name not in POOLINGS:
        summary += (
            " A batch norm and an activation come first, with no full-size tensors between. The "
            "norm is applied if `use_batch_stats` is true or `running_mean` is given."
        )
        special["input"] = "A tensor of shape `(batch, channels, {axes})`."
    sections = {
        "Args": _arguments(pooling, function, **special),
        "Example": _example(pooling, f"fastpool.functional.{name}({{tensors}}, {{arguments}})"),
    }
    return _joined(summary, sections)


def of_module(cls: Any) -> str:
    """The class's own docstring, which is all that some editors show, and then the details."""
    pooling = MODULES[cls.__name__]
    sections = {
        "Args": _arguments(pooling, cls.__init__),
        "Inputs": _arguments(pooling, cls.forward),
        "Example": _example(pooling, f"fastpool.nn.{cls.__name__}({{arguments}})({{tensors}})"),
    }
    return _joined(cls.__doc__ or "", sections)
