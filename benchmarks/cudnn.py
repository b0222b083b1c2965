"""cuDNN's pooling as a peer, called directly."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from contenders import Inputs, Step, as_regular_window
from rows import Row

# From cudnn_graph.h and cudnn_ops.h.
_DATA_TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 9}
_MAX, _AVERAGE_WITH_PADDING, _AVERAGE_WITHOUT_PADDING = 0, 1, 2
_PROPAGATE_NAN = 1
_ONE, _ZERO = ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcudnn.so.9")  # the one that torch has loaded


def _call(name: str, *arguments: Any) -> None:
    status = getattr(_library(), name)(*arguments)
    if status != 0:
        raise RuntimeError(f"{name} returned {status}")


def _create(name: str) -> ctypes.c_void_p:
    created = ctypes.c_void_p()
    _call(f"cudnnCreate{name}", ctypes.byref(created))
    return created


_handle = functools.cache(lambda: _create(""))


def _ints(values: Sequence[int]) -> Any:
    return (ctypes.c_int * len(values))(*values)


def _described(tensor: Tensor) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
    view = tensor.unsqueeze(-1) if tensor.dim() == 3 else tensor
    descriptor = _create("TensorDescriptor")
    shape = view.dim(), _ints(view.shape), _ints(view.stride())
    _call("cudnnSetTensorNdDescriptor", descriptor, _DATA_TYPES[view.dtype], *shape)
    return descriptor, ctypes.c_void_p(view.data_ptr())


def cudnn(row: Row, inputs: Inputs) -> Step:
    x = inputs.x.detach()
    if (
        x.dtype not in _DATA_TYPES
        or row.mode == "sum"
        or {"dilation", "return_indices"} & set(row.args)
    ):
        raise NotImplementedError(str(row))
    window = as_regular_window(row)
    if row.rank == 1:
        window = {name: [*steps, int(name != "padding")] for name, steps in window.items()}
    counts_padding = row.args.get("count_include_pad", True)
    average = _AVERAGE_WITH_PADDING if counts_padding else _AVERAGE_WITHOUT_PADDING
    pooling = _create("PoolingDescriptor")
    steps = [_ints(window[name]) for name in ("kernel", "padding", "stride")]
    mode = _MAX if "max" in row.op else average
    _call(
        "cudnnSetPoolingNdDescriptor", pooling, mode, _PROPAGATE_NAN, len(window["kernel"]), *steps
    )

    y = getattr(torch.nn.functional, row.op)(x, **row.args)
    gradient = torch.empty_like(x)
    source, result, x_gradient = _described(x), _described(y), _described(gradient)
    y_gradient = None if inputs.gradient is None else _described(inputs.gradient)

    def step() -> Tensor:
        _call("cudnnSetStream", _handle(), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
        _call("cudnnPoolingForward", _handle(), pooling, _ONE, *source, _ZERO, *result)
        if y_gradient is None:
            return y
        tensors = (*result, *y_gradient, *source, _ZERO, *x_gradient)
        _call("cudnnPoolingBackward", _handle(), pooling, _ONE, *tensors)
        return gradient

    return step
