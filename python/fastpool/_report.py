"""`report`: measures what each way in gains on one model."""

import contextlib
import copy
import functools
import math
import numbers
import random
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only

from fastpool import _convert, functional
from fastpool._chains import Found
from fastpool._families import POOLINGS
from fastpool._fuse import fuse, fuse_and_explain
from fastpool._library import native
from fastpool._measuring import Speedup, Step, memory_of, take_turns
from fastpool._override import enabled, paused
from fastpool._pooling_calls import PoolingCall, recorded_pooling
from fastpool._report_tables import CallRow, Report, StepRow

_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 200
_SHARE_FOR_CALLS = 0.3


def _tensors_in(value: Any) -> list[Tensor]:
    leaves = tree_leaves(value)
    fields = [vars(each) for each in leaves if hasattr(each, "__dataclass_fields__")]
    found = [each for each in leaves if isinstance(each, Tensor)]
    return found + _tensors_in(fields) if fields else found


def _copy_of(model: Module, shared: tuple[Tensor, ...] = ()) -> Module:
    # `deepcopy` refuses a result that a module has stored.
    stored = [value for module in model.modules() for value in _tensors_in(vars(module))]
    memo = {id(each): each.detach() for each in stored if not each.is_leaf}
    return copy.deepcopy(model, memo | {id(each): each for each in shared})


def _fresh(tensor: Tensor) -> Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


class _Work:
    """A forward, and its backward if its results need one. No `.grad` is touched."""

    def __init__(self, forward: Step, sources: list[Tensor], trains: bool) -> None:
        self.forward = torch.set_grad_enabled(trains)(forward)
        self.sources = [each for each in sources if each.requires_grad]
        self.gradients: dict[Any, Tensor] = {}

    def _results(self) -> list[Tensor]:
        torch.clear_autocast_cache()  # as between real steps, whose weights change
        return [each for each in _tensors_in(self.forward()) if each.requires_grad]

    def _gradient(self, result: Tensor) -> Tensor:
        key = (result.shape, result.stride(), result.dtype, result.device)
        if key not in self.gradients:
            self.gradients[key] = torch.randn_like(result)
        return self.gradients[key]

    def __call__(self) -> None:
        if (results := self._results()) and self.sources:
            gradients = list(map(self._gradient, results))
            torch.autograd.grad(results, self.sources, gradients, allow_unused=True)

    def graph(self) -> list[Any]:
        """What holds the tensors that a forward keeps for its backward."""
        return [each.grad_fn for each in self._results()]


def _show_progress(text: str) -> None:
    print(f"\r{text:60}\r", end="", file=sys.stderr, flush=True)


def _time(
    steps: Mapping[str, Step], budget: float, device: torch.device, label: str
) -> dict[str, list[float]]:
    _show_progress(f"fastpool.report: {label}")
    take_turns(steps, 1, device)  # the first run of each allocates, and chooses algorithms
    times = take_turns(steps, 2, device)
    each_round = sum(map(min, times.values()))
    rounds = min(max(int(budget / each_round), _FEWEST_ROUNDS), _MOST_ROUNDS)
    for done in range(2, rounds, 2):
        _show_progress(f"fastpool.report: {label}, round {done} of {rounds}")
        for name, more in take_turns(steps, 2, device).items():
            times[name] += more
    return times


def _describe(call: PoolingCall) -> str:
    def shown(value: Any) -> str:
        return "tensor" if isinstance(value, Tensor) else repr(value)

    usual = {"padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}
    options = [f"{k}={shown(v)}" for k, v in call.kwargs.items() if usual.get(k, ...) != v]
    return f"{call.name}({', '.join([*map(shown, call.args[1:]), *options])})"


def _chain_alone(found: Found) -> Module:
    """torch's modules for the steps of a chain."""
    owner, chain = found
    steps = [_copy_of(owner.get_submodule(chain.norm))] if chain.norm else []
    if chain.activation:
        kind = {"relu": nn.ReLU, "relu6": nn.ReLU6}.get(chain.activation.name)
        leaky = functools.partial(nn.LeakyReLU, chain.activation.negative_slope)
        steps.append((kind or leaky)(inplace=bool(steps)))
    pool = _copy_of(owner.get_submodule(chain.pool))
    _convert.revert_module(pool)
    return nn.Sequential(*steps, pool)


def _reached_by(call: PoolingCall, module: Module) -> tuple[str, ...]:
    if call.is_fastpools:
        return ("the import",)
    return ("enable()", "convert") if _convert.is_converted(module) else ("enable()",)


def _call_row(
    call: PoolingCall, module: Module, found: Found | str, budget: float, label: str
) -> CallRow:
    """`module` is the one that made the call, in the fused model."""
    x, *rest = call.args
    x.requires_grad_(call.needs_gradient)
    sources, reached_by = [x], _reached_by(call, module)
    ways: dict[str, Callable[[Tensor], Any]] = {}
    if isinstance(found, Found):
        ways["torch"] = plain = _chain_alone(found)
        ways["ours"] = fuse(_copy_of(plain, tuple(plain.parameters())))
        sources += plain.parameters()
    else:
        ways["ours"] = lambda x: call.function(x, *rest, **call.kwargs)
        if not call.is_fastpools:
            ways = {"torch": ways["ours"], "ours": _through_fastpool(call, "convert" in reached_by)}

    def work(way: Callable[[Tensor], Any], input: Callable[[], Tensor]) -> _Work:
        return _Work(lambda: way(input()), sources, call.needs_gradient)

    times = _time({n: work(way, lambda: x) for n, way in ways.items()}, budget, x.device, label)
    medians = {name: statistics.median(each) for name, each in times.items()}
    # Of a copy that is made meanwhile, so that the input counts if it is kept.
    kept = {name: memory_of(work(way, x.clone).graph).kept for name, way in ways.items()}
    return CallRow(
        module=call.path or "(the model)",
        shape=tuple(x.shape),
        call=_describe(call),
        reached_by=reached_by,
        fuses=isinstance(found, Found),
        fusion=str(found.chain) if isinstance(found, Found) else found,
        torch_seconds=medians.get("torch"),
        fastpool_seconds=medians["ours"],
        speedup=Speedup.of(times["torch"], times["ours"]) if "torch" in times else None,
        torch_kept_bytes=kept.get("torch"),
        fastpool_kept_bytes=kept["ours"],
    )


def _through_fastpool(call: PoolingCall, is_converted: bool) -> Callable[[Tensor], Any]:
    if is_converted:
        return lambda x: getattr(functional, call.name)(x, *call.args[1:], **call.kwargs)
    function = functools.partial(call.function, **call.kwargs)
    return lambda x: native.call_overriding(function, x, *call.args[1:])


def _why_not(call: PoolingCall) -> str:
    family = POOLINGS.get(call.name) and POOLINGS[call.name].family
    could = family and family.reduction == "max" and family.windows in ("regular", "adaptive")
    return "it is not the call of a max pool module" if could else ""


def _step_rows(
    plain: _Work, fused: _Work, budget: float, device: torch.device
) -> Iterator[StepRow]:
    def as_it_is(step: Step) -> Step:
        return step

    ways: dict[str, tuple[_Work, Callable[[Step], Step]]] = {
        "torch": (plain, as_it_is),
        "enable()": (plain, enabled()),
        "fuse": (fused, as_it_is),
    }
    times = _time({name: way(work) for name, (work, way) in ways.items()}, budget, device, "steps")
    _show_progress("fastpool.report: memory")
    for name, (work, way) in ways.items():
        speedup = None if name == "torch" else Speedup.of(times["torch"], times[name])
        kept, peak = memory_of(way(work.graph)).kept, memory_of(way(work)).peak
        yield StepRow(name, statistics.median(times[name]), speedup, kept, peak)


@contextlib.contextmanager
def _random_state_restored(devices: set[torch.device]) -> Iterator[None]:
    gpus = [each for each in devices if each.type == "cuda"]
    numpy = sys.modules.get("numpy")
    states = [(random.setstate, random.getstate())]
    states += [(numpy.random.set_state, numpy.random.get_state())] if numpy else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        for restore, state in states:
            restore(state)


def _measure(
    model: Module, inputs: tuple[Any, ...], device: torch.device, seconds: float
) -> Report:
    trains, plain = model.training, _copy_of(model)
    for module in plain.modules():
        _convert.revert_module(module)
    args, kwargs = tree_map_only(Tensor, _fresh, inputs)

    def work(model: Module) -> _Work:
        sources = [*model.parameters(), *_tensors_in((args, kwargs))]
        return _Work(lambda: model(*args, **kwargs), sources, trains)

    _show_progress("fastpool.report: finding the pooling calls")
    with recorded_pooling(plain) as calls:
        work(plain).forward()
    fused = _copy_of(plain, tuple(plain.parameters()))
    chains = fuse_and_explain(fused)
    rows: list[CallRow] = []
    count = len(calls)
    while calls:  # each is dropped when done, with its copy of the input
        call = calls.pop(0)
        module = fused.get_submodule(call.path)
        found, label = chains.get(module, _why_not(call)), f"call {len(rows) + 1} of {count}"
        rows.append(_call_row(call, module, found, _SHARE_FOR_CALLS * seconds / count, label))
    steps = list(_step_rows(work(plain), work(fused), (1 - _SHARE_FOR_CALLS) * seconds, device))
    title = f"{model._get_name()} on {device}, {'forward and backward' if trains else 'inference'}"
    return Report(title, rows, steps)


def report(model: Module, /, *inputs: Any, seconds: float = 10, **keywords: Any) -> Report:
    """Measures whether fastpool helps `model(*inputs, **keywords)`, call by call and as a whole.

    A model in training mode is timed forward and backward, and any other without gradients. The
    work is done on a copy, and the random state and `enable()` are left as they were. Progress goes
    to stderr.

    Args:
        model: the module to measure, on the device and in the layout that you run it in.
        inputs: its positional arguments, at their real sizes.
        seconds: about how long to measure for. More time gives less noise. A slow model takes
            longer, since it is run at least 28 times.
        keywords: its keyword arguments.

    Returns:
        A report that prints as tables. It has a row for each pooling call in `calls`, a row for
        each way in in `steps`, and one line of `advice`.

    Example:
        >>> import torch, fastpool
        >>> model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.MaxPool2d(2)).eval()
        >>> found = fastpool.report(model, torch.randn(1, 3, 32, 32), seconds=0.1)
        >>> found.calls[0].call, found.calls[0].fuses
        ('max_pool2d(2, stride=2)', True)
    """
    _convert.check_model("report", model)
    if not isinstance(seconds, numbers.Real) or not 0 <= seconds < math.inf:
        raise ValueError(f"report(): seconds must be a number from 0 up, but got {seconds!r}")
    tensors = [*_tensors_in((inputs, keywords)), *model.parameters()]
    devices = {each.device for each in tensors}
    device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"report(): fastpool has no kernels for the device {device}")
    try:
        with paused(), _random_state_restored(devices), torch.inference_mode(False):
            return _measure(model, (inputs, keywords), device, seconds)
    finally:
        _show_progress("")
