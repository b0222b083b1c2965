"""Shows and steers what the planners choose, in all threads, for tests and benchmarks."""

import contextlib
from collections.abc import Iterator, Sequence

from fastpool._library import native


@contextlib.contextmanager
def recorded_plans() -> Iterator[list[str]]:
    """Gives a list that, after the block, holds each distinct plan that ran in it."""
    plans: list[str] = []
    native.start_recording_plans()
    try:
        yield plans
    finally:
        plans += native.stop_recording_plans()


@contextlib.contextmanager
def steered(force: Sequence[str] = (), avoid: Sequence[str] = ()) -> Iterator[None]:
    """A forced choice is taken wherever it is possible, an avoided one only where no other is."""
    native.steer_planners(list(force), list(avoid))
    try:
        yield
    finally:
        native.steer_planners([], [])
