"""Makes `fastpool.nn.<name>` importable wherever `torch.nn.<name>` is, as the very same module."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _meant_by(name: str) -> str:
    if name == "fastpool.nn.functional":
        return "fastpool.functional"
    return "torch" + name.removeprefix("fastpool")


class SubmoduleFinder(MetaPathFinder, Loader):
    """Goes before Python's own finder, which would run a file of torch's for a second time."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.startswith("fastpool.nn.") and find_spec(_meant_by(name)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_meant_by(module.__name__))
