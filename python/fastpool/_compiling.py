"""Lets torch's compilers put our ops in their graphs, without mixing up their caches."""

import sys
from importlib import import_module

import torch
import torch.compiler.config

from fastpool._library import __version__

# torch finds a compiled graph by the ops that the model called, which does not say whose kernels
# they became. This tag goes into the key.
_CACHE_TAG = f"[fastpool {__version__}]"


def _tag_this_compilation() -> None:
    """Only while the backend runs, and in its thread: the setting may belong to the thread."""
    dynamo = sys.modules.get("torch._dynamo.symbolic_convert")
    translator = getattr(dynamo.tls, "current_tx", None) if dynamo else None
    if translator is None:
        return
    import_module("fastpool._inductor")
    graph = translator.output
    if "call_user_compiler" not in vars(graph):
        tagged = torch.compiler.config.patch(  # type: ignore[attr-defined]
            cache_key_tag=torch.compiler.config.cache_key_tag + _CACHE_TAG
        )
        graph.call_user_compiler = tagged(graph.call_user_compiler)


def _is_compiling_ahead_of_time() -> bool:
    inductor = sys.modules.get("torch._inductor.virtualized")
    return inductor is not None and inductor.V.aot_compilation is True


def compiler_takes_ours() -> bool:
    """Whether the graph that is being traced is for running here, and not for exporting."""
    if _is_compiling_ahead_of_time():  # which has no cache
        import_module("fastpool._inductor")
        return True
    if torch.compiler.is_exporting():
        return False
    _tag_this_compilation()
    return _CACHE_TAG in torch.compiler.config.cache_key_tag
