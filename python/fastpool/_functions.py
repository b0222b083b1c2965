"""Makes the functions of `fastpool.functional`: one definition for each family, of every rank.

Each function has two bodies. Python runs the first. TorchScript compiles the second alone, where
`BroadcastingList1` turns an int into a list of one, which the ops take for every axis.
`_signatures.py` has the types that editors show, and `_docstrings.py` the docstrings.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Optional, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from fastpool import _docstrings
from fastpool import _signatures as typed
from fastpool._arguments import is_sequence
from fastpool._calling import caller
from fastpool._families import POOLINGS
from fastpool._torch_functions import call_torchs, goes_through_torch, is_plain_call

_Item = TypeVar("_Item")
if TYPE_CHECKING:
    BroadcastingList1: TypeAlias = _Item | Sequence[_Item]
    boolean_dispatched: dict[Any, Any]
else:
    try:
        from torch._jit_internal import BroadcastingList1, boolean_dispatched
    except ImportError:  # a torch that has dropped TorchScript
        BroadcastingList1, boolean_dispatched = list, {}

Function = Callable[..., Any]


def _named(function: Function, name: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__module__ = "fastpool.functional"
    return function


def _published(function: Function, name: str) -> Any:
    function.__doc__ = _docstrings.of_function(name, function)
    # Outside TorchScript a broadcasting list is None, which `help()` would show as its type.
    shown = function.__annotations__.items()
    function.__annotations__ = {key: hint for key, hint in shown if hint not in (None, type(None))}
    return _named(function, name)


def _with_optional_indices(
    name: str, values: Function, with_indices: Function, position: int
) -> tuple[Any, Any]:
    """Has TorchScript choose between the two by the constant `return_indices`, as for torch's."""
    choice: dict[str, Any] = {
        "if_true": _published(with_indices, f"{name}_with_indices"),
        "if_false": _copy_of(_published(values, name)),
        "index": position,
        "default": False,
        "arg_name": "return_indices",
    }
    boolean_dispatched[values] = choice
    return values, with_indices


def _copy_of(function: Any) -> Function:
    """TorchScript would take the function itself for a choice again, without end."""
    copy = type(function)(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__annotations__ = function.__annotations__
    return _named(copy, f"_{function.__name__}")


def _op(name: str) -> Any:
    return getattr(torch.ops.fastpool, name)


def extreme_pool(name: str) -> tuple[typed.ExtremePool[Tensor], typed.ExtremePool[typed.Pair]]:
    op, indices_op = _op(name), _op(f"{name}_with_indices")
    call, call_for_indices = caller(name), caller(f"{name}_with_indices")

    def values(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        dilation: BroadcastingList1[int] = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            chosen = call_for_indices if return_indices else call
            return chosen(input, kernel_size, stride, padding, dilation, ceil_mode)
        steps = kernel_size if stride is None else stride
        return op(input, kernel_size, steps, padding, dilation, ceil_mode)

    def with_indices(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        dilation: BroadcastingList1[int] = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        if not torch.jit.is_scripting():
            return call_for_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
        steps = kernel_size if stride is None else stride
        return indices_op(input, kernel_size, steps, padding, dilation, ceil_mode)

    return _with_optional_indices(name, values, with_indices, 6)


def avg_pool1d() -> typed.AvgPool1d:
    op, call = _op("avg_pool1d"), caller("avg_pool1d", "dilated")

    def average(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        dilation: BroadcastingList1[int] = 1,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return call(input, kernel_size, stride, padding, ceil_mode, count_include_pad, dilation)
        steps = kernel_size if stride is None else stride
        return op(input, kernel_size, steps, padding, ceil_mode, count_include_pad, dilation)

    return _published(average, "avg_pool1d")


def avg_pool(name: str) -> typed.AvgPool:
    op, call = _op(name), caller(name, "dilated")

    def average(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Optional[int] = None,
        dilation: BroadcastingList1[int] = 1,
    ) -> Tensor:
        counts_pad, divisor = count_include_pad, divisor_override
        if not torch.jit.is_scripting():
            return call(
                input, kernel_size, stride, padding, ceil_mode, counts_pad, divisor, dilation
            )
        steps = kernel_size if stride is None else stride
        return op(input, kernel_size, steps, padding, ceil_mode, counts_pad, divisor, dilation)

    return _published(average, name)


def sum_pool(name: str) -> typed.SumPool:
    op, call = _op(name), caller(name)

    def total(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        dilation: BroadcastingList1[int] = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return call(input, kernel_size, stride, padding, dilation, ceil_mode)
        steps = kernel_size if stride is None else stride
        return op(input, kernel_size, steps, padding, dilation, ceil_mode)

    return _published(total, name)


def lp_pool(name: str) -> typed.LpPool:
    op, call = _op(name), caller(name)

    def norm(
        input: Tensor,
        norm_type: int | float,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        ceil_mode: bool = False,
        padding: BroadcastingList1[int] = 0,
        dilation: BroadcastingList1[int] = 1,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return call(input, norm_type, kernel_size, stride, ceil_mode, padding, dilation)
        steps = kernel_size if stride is None else stride
        return op(input, float(norm_type), kernel_size, steps, ceil_mode, padding, dilation)

    return _published(norm, name)


def adaptive_avg_pool(name: str) -> typed.AdaptiveAvgPool:
    op, call = _op(name), caller(name)

    def average(input: Tensor, output_size: BroadcastingList1[int]) -> Tensor:
        if not torch.jit.is_scripting():
            return call(input, output_size)
        return op(input, output_size)

    return _published(average, name)


def adaptive_extreme_pool(
    name: str,
) -> tuple[typed.AdaptiveExtremePool[Tensor], typed.AdaptiveExtremePool[typed.Pair]]:
    op, indices_op = _op(f"{name}_values"), _op(f"{name}_with_indices")
    call, call_for_indices = caller(f"{name}_values"), caller(f"{name}_with_indices")

    def values(
        input: Tensor, output_size: BroadcastingList1[int], return_indices: bool = False
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return (call_for_indices if return_indices else call)(input, output_size)
        return op(input, output_size)

    def with_indices(
        input: Tensor, output_size: BroadcastingList1[int], return_indices: bool = False
    ) -> tuple[Tensor, Tensor]:
        if not torch.jit.is_scripting():
            return call_for_indices(input, output_size)
        return indices_op(input, output_size)

    return _with_optional_indices(name, values, with_indices, 2)


def max_unpool(name: str) -> typed.MaxUnpool:
    op, call = _op(name), caller(name, "from_window")

    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: BroadcastingList1[int],
        stride: Optional[BroadcastingList1[int]] = None,
        padding: BroadcastingList1[int] = 0,
        output_size: Optional[BroadcastingList1[int]] = None,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return call(input, indices, kernel_size, stride, padding, output_size)
        steps = kernel_size if stride is None else stride
        return op(input, indices, kernel_size, steps, padding, output_size)

    return _published(unpool, name)


# TorchScript lets a closure hold a function, but not a number.
def _two() -> int:
    return 2


def _three() -> int:
    return 3


def _fractional_size(input: Tensor, rank: int, ratio: Optional[list[float]]) -> list[int]:
    name = f"fractional_max_pool{rank}d"
    if ratio is None:
        raise ValueError(f"{name}(): give either output_size or output_ratio")
    if len(ratio) != 1 and len(ratio) != rank:
        raise ValueError(f"{name}(): output_ratio must have 1 or {rank} numbers, but got {ratio}")
    return [int(input.size(a - rank) * ratio[a % len(ratio)]) for a in range(rank)]


def _fractional_samples(input: Tensor, rank: int, given: Optional[Tensor]) -> Tensor:
    """The same draw as torch's, so that a seed gives torch's windows."""
    if given is not None:
        return given
    batch = input.size(0) if input.dim() == rank + 2 else 1
    channels = input.size(-rank - 1) if input.dim() > rank else 1
    return torch.rand(batch, channels, rank, dtype=input.dtype, device=input.device)


def fractional_max_pool(
    name: str,
) -> tuple[typed.FractionalMaxPool[Tensor], typed.FractionalMaxPool[typed.Pair]]:
    op, indices_op = _op(f"{name}_values"), _op(f"{name}_with_indices")
    call, call_for_indices = caller(f"{name}_values"), caller(f"{name}_with_indices")
    pooling = POOLINGS[name]
    rank = _two if pooling.rank == 2 else _three

    def run(input: Any, kernel_size: Any, size: Any, ratio: Any, indices: Any, samples: Any) -> Any:
        if not is_plain_call(name, input):
            given = {
                "self": input,
                "kernel_size": kernel_size,
                "output_size": size,
                "output_ratio": ratio,
                "return_indices": indices,
                "_random_samples": samples,
            }
            if goes_through_torch(pooling, given):
                return call_torchs(pooling, given)
            if isinstance(input, torch.fx.Proxy):
                return handle_torch_function(values, (input,), *given.values())
        if size is None:
            ratios = ratio if ratio is None or is_sequence(ratio) else [ratio]
            size = _fractional_size(input, rank(), ratios)
        chosen = call_for_indices if indices else call
        return chosen(input, kernel_size, size, _fractional_samples(input, rank(), samples))

    def values(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        output_size: Optional[BroadcastingList1[int]] = None,
        output_ratio: Optional[BroadcastingList1[float]] = None,
        return_indices: bool = False,
        _random_samples: Optional[Tensor] = None,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            return run(
                input, kernel_size, output_size, output_ratio, return_indices, _random_samples
            )
        if output_size is None:
            output_size = _fractional_size(input, rank(), output_ratio)  # type: ignore[arg-type]
        return op(
            input, kernel_size, output_size, _fractional_samples(input, rank(), _random_samples)
        )

    def with_indices(
        input: Tensor,
        kernel_size: BroadcastingList1[int],
        output_size: Optional[BroadcastingList1[int]] = None,
        output_ratio: Optional[BroadcastingList1[float]] = None,
        return_indices: bool = False,
        _random_samples: Optional[Tensor] = None,
    ) -> tuple[Tensor, Tensor]:
        if not torch.jit.is_scripting():
            return run(input, kernel_size, output_size, output_ratio, True, _random_samples)
        if output_size is None:
            output_size = _fractional_size(input, rank(), output_ratio)  # type: ignore[arg-type]
        samples = _fractional_samples(input, rank(), _random_samples)
        return indices_op(input, kernel_size, output_size, samples)

    return _with_optional_indices(name, values, with_indices, 4)
