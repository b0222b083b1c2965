"""Routes torch's own pooling calls to fastpool's kernels."""

import contextlib
import threading
from collections.abc import Iterator

from fastpool._library import native

_lock = threading.Lock()
# Those who want it on. Blocks in different threads need not end in the order that they began.
_holders: set[object] = set()
_paused: set[object] = set()


def _update(add: object = None, remove: object = None, clear: bool = False) -> None:
    with _lock:
        if clear:
            _holders.clear()
        if add is not None:
            _holders.add(add)
        _holders.discard(remove)
        native.set_override(bool(_holders - _paused))


def enable() -> None:
    """Sends torch's pooling calls to fastpool, in every thread, until `disable()`.

    Models need no change: `torch.nn`, `torch.nn.functional` and `torch.compile` all follow.

    Example:
        >>> import torch, fastpool
        >>> fastpool.enable()
        >>> torch.nn.MaxPool1d(2)(torch.tensor([[1.0, 5.0, 4.0, 2.0]]))
        tensor([[5., 4.]])
        >>> fastpool.disable()
    """
    _update(add=enable)


def disable() -> None:
    """Gives pooling back to torch, whatever had enabled fastpool.

    Modules that `convert` changed, and fastpool's own functions, still use fastpool.

    Example:
        >>> import fastpool
        >>> fastpool.enable()
        >>> fastpool.disable()
        >>> fastpool.is_enabled()
        False
    """
    _update(clear=True)


def is_enabled() -> bool:
    """Whether torch's pooling calls now go to fastpool.

    Example:
        >>> import fastpool
        >>> with fastpool.enabled():
        ...     fastpool.is_enabled()
        True
    """
    return bool(_holders)


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """Enables fastpool for a block. Blocks may nest, and may overlap between threads.

    While any block is open, fastpool is enabled for every thread.

    Example:
        >>> import torch, fastpool
        >>> with fastpool.enabled():
        ...     torch.nn.functional.avg_pool1d(torch.tensor([[1.0, 5.0, 4.0, 2.0]]), 2)
        tensor([[3., 3.]])
    """
    holder = object()
    _update(add=holder)
    try:
        yield
    finally:
        _update(remove=holder)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Gives pooling back to torch for a block, except inside blocks that enable it anew."""
    with _lock:
        earlier = _holders - _paused
        _paused.update(earlier)
    _update()
    try:
        yield
    finally:
        with _lock:
            _paused.difference_update(earlier)
        _update()
