"""Lists the pooling calls that one forward of a model makes."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from fastpool._families import POOLINGS


@dataclass
class PoolingCall:
    #: The innermost module that was running.
    path: str
    #: Such as "max_pool2d".
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    needs_gradient: bool

    @property
    def is_fastpools(self) -> bool:
        """Whether the model called one of our ops, for which torch has no equal."""
        return getattr(self.function, "namespace", None) == "fastpool"


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.paths = [""]
        self.calls: list[PoolingCall] = []

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0].removesuffix("_values")
        kwargs = dict(kwargs or {})
        if name.removeprefix("fused_") in POOLINGS:
            given = args or (kwargs["input"],)
            rest = {key: value for key, value in kwargs.items() if key != "input"}
            needs_gradient = given[0].requires_grad and torch.is_grad_enabled()
            # Copies, since the model may go on to change these tensors.
            given, rest = tree_map_only(Tensor, lambda each: each.detach().clone(), (given, rest))
            self.calls.append(
                PoolingCall(self.paths[-1], name, function, given, rest, needs_gradient)
            )
        return function(*args, **kwargs)

    def enter(self, path: str) -> Callable[..., None]:
        return lambda *_: self.paths.append(path)

    def leave(self, *_: Any) -> None:
        self.paths.pop()


@contextlib.contextmanager
def recorded_pooling(model: Module) -> Iterator[list[PoolingCall]]:
    """Calls inside TorchScript are not seen."""
    recorder = _Recorder()
    with contextlib.ExitStack() as hooks, recorder:
        for path, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(recorder.enter(path)))
                hooks.enter_context(module.register_forward_hook(recorder.leave))
        yield recorder.calls
