"""Every PyTorch pooling op, forward and backward, near the speed of a memory copy."""

from fastpool import _primitives, functional, nn  # noqa: F401
from fastpool._convert import convert, revert
from fastpool._fuse import fuse
from fastpool._library import LIBRARY_PATH, __version__
from fastpool._override import disable, enable, enabled, is_enabled
from fastpool._report import report

__all__ = [
    "LIBRARY_PATH",
    "__version__",
    "convert",
    "disable",
    "enable",
    "enabled",
    "functional",
    "fuse",
    "is_enabled",
    "nn",
    "report",
    "revert",
]
