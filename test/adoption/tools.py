"""Real tools that run, inspect or rewrite a model. Each returns all that it found out.

A tool passes the part of its work that pools real tensors to `run`.
"""

import contextlib
import copy
import functools
import io
import math
import re
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from networks import POOLINGS


@dataclass
class Tool:
    use: Callable
    #: The poolings of each network that it is used on.
    networks: list
    #: The ways in that put our kernels under what it runs.
    reached_by: tuple
    #: Whether it sees the ops of torch's Lp formula, which a converted module does not run.
    sees_ops: bool


TOOLS = {}
EACH_ALONE = [(pooling,) for pooling in POOLINGS]


def together(*left_out):
    """For tools that take seconds: one network of all but the poolings that they fail on."""
    return [tuple(each for each in POOLINGS if not any(word in each for word in left_out))]


def tool(networks=EACH_ALONE, reached_by=("enable", "convert", "swap"), sees_ops=False):
    def register(use):
        TOOLS[use.__name__] = Tool(use, networks, reached_by, sees_ops)
        return use

    return register


def step(function, x, parameters=()):
    """The output and the gradients, with the same fractional windows each time."""
    torch.manual_seed(1)
    x = x.detach().requires_grad_()
    output = function(x)
    output.sin().sum().backward()
    return [output, x.grad, *(each.grad for each in parameters)]


def infer(function, x):
    torch.manual_seed(1)
    with torch.no_grad():
        return function(x)


def nodes_of(graph):
    return [f"{node.op} {node._pretty_print_target(node.target)}" for node in graph.nodes]


@tool()
def training(model, x, run):
    return run(lambda: step(model, x, model.parameters()))


@tool()
def reentrant_checkpointing(model, x, run):
    return run(lambda: step(functools.partial(checkpoint, model, use_reentrant=True), x))


@tool()
def checkpointing(model, x, run):
    return run(lambda: step(functools.partial(checkpoint, model, use_reentrant=False), x))


@tool(sees_ops=True)
def selective_checkpointing(model, x, run):
    asked = set()

    def keeps(_context, op, *_args, **_kwargs):
        asked.add(str(op))
        return "pool" in str(op)

    contexts = functools.partial(create_selective_checkpoint_contexts, keeps)
    checkpointed = functools.partial(checkpoint, model, use_reentrant=False, context_fn=contexts)
    return run(lambda: step(checkpointed, x)), sorted(asked)


@tool()
def offloading(model, x, run):
    with torch.autograd.graph.save_on_cpu():
        return run(lambda: step(model, x))


@tool()
def per_sample_gradients(model, x, run):
    def loss(parameters, sample):
        return torch.func.functional_call(model, parameters, (sample[None],)).sin().sum()

    gradients = torch.vmap(torch.func.grad(loss), (None, 0), randomness="same")
    torch.manual_seed(1)
    return run(lambda: gradients(dict(model.named_parameters()), x))


@tool([each for each in EACH_ALONE if "Unpool" not in each[0]])  # it takes no second output
def deep_lift(model, x, run):
    from captum.attr import DeepLift

    torch.manual_seed(1)
    return run(lambda: DeepLift(model).attribute(x, x.flip(2), target=1))


@tool([(each,) for each in ("MaxPool2d", "AvgPool2d", "AdaptiveAvgPool2d")])  # it knows no others
def relevance_propagation(model, x, run):
    from captum.attr import LRP

    torch.manual_seed(1)
    return run(lambda: LRP(model).attribute(x, target=1))


@tool(sees_ops=True)
def flop_counter(model, x, run):
    from torch.utils.flop_counter import FlopCounterMode

    def elements(shape, *_args, **_kwargs):
        return math.prod(shape)

    names = re.findall(
        r"^aten::(\w*pool\dd\w*)$", "\n".join(torch._C._dispatch_get_all_op_names()), re.M
    )
    mapping = {getattr(torch.ops.aten, name): elements for name in names}
    with FlopCounterMode(display=False, custom_mapping=mapping) as counter:
        results = run(lambda: step(model, x))
    counts = counter.get_flop_counts()
    return results, sorted((name, str(op), n) for name in counts for op, n in counts[name].items())


@tool(sees_ops=True)
def dispatch_mode(model, x, run):
    seen = []

    class Logging(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(str(op))
            return op(*args, **kwargs or {})

    with Logging():
        return run(lambda: step(model, x)), seen


@tool(sees_ops=True)
def function_mode(model, x, run):
    seen = []

    class Logging(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if "pool" in function.__name__:
                seen.append(f"{function.__module__}.{function.__name__}")
            return function(*args, **kwargs or {})

    with Logging():
        return run(lambda: infer(model, x)), seen


@tool(sees_ops=True)
def patching_profiler(model, x, run):
    """As DeepSpeed's and other FLOP counters do."""
    functions = torch.nn.functional
    names = [name for name in dir(functions) if "pool" in name and name.endswith("d")]
    spies = {name: mock.Mock(wraps=getattr(functions, name)) for name in names}
    with mock.patch.multiple(functions, **spies):
        return run(lambda: infer(model, x)), {name: spy.call_count for name, spy in spies.items()}


@tool(reached_by=())
def module_summary(model, x, run):
    classes = [f"{type(each).__module__}.{type(each).__name__}" for each in model.modules()]
    return classes, repr(model), list(model.state_dict()), model.to("meta")(x.to("meta")).shape


@tool()
def deep_copy(model, x, run):
    copied = copy.deepcopy(model)
    return run(lambda: step(copied, x))


@tool(reached_by=("enable",), sees_ops=True)
def make_fx(model, x, run):
    from torch.fx.experimental import proxy_tensor

    traced = proxy_tensor.make_fx(model)(x)
    return nodes_of(traced.graph), run(lambda: infer(traced, x))


@tool()
def symbolic_trace(model, x, run):
    traced, fired = torch.fx.symbolic_trace(model), []
    model.branches[0].pool.register_forward_hook(lambda *_: fired.append(1))
    names = [node.name for node in traced.graph.nodes]
    return nodes_of(traced.graph), names, run(lambda: infer(traced, x)), fired


@tool()
def feature_extraction(model, x, run):
    from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

    extractor = create_feature_extractor(model, ["branches.0.pool"])
    return get_graph_node_names(model), run(lambda: infer(extractor, x))


@tool(reached_by=())
def fx_quantization(model, x, run):
    from torch.ao.quantization import get_default_qconfig_mapping
    from torch.ao.quantization.quantize_fx import convert_fx, prepare_fx

    prepared = prepare_fx(model, get_default_qconfig_mapping("x86"), (x,))
    infer(prepared, x)
    return nodes_of(convert_fx(prepared).graph)


@tool(together(), reached_by=())
def pt2e_quantization(model, x, run):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), quantizer)
    infer(prepared, x)
    return nodes_of(convert_pt2e(prepared).graph)


def exported(model, x, run, strict):
    program = torch.export.export(model, (x,), strict=strict)
    programs = program, program.run_decompositions()
    return [(str(each.graph), run(functools.partial(step, each.module(), x))) for each in programs]


@tool(together(), reached_by=("enable",))
def export(model, x, run):
    return exported(model, x, run, strict=False)


@tool(together(), reached_by=("enable",))
def strict_export(model, x, run):
    return exported(model, x, run, strict=True)


# Inductor draws other random numbers than eager mode does.
@tool(together("Fractional"), reached_by=("enable",))
def aot_inductor(model, x, run):
    with tempfile.TemporaryDirectory() as folder:
        package = torch._inductor.aoti_compile_and_package(
            torch.export.export(model, (x,)), package_path=f"{folder}/model.pt2"
        )
        loaded = torch._inductor.aoti_load_package(package)
        return run(lambda: loaded(x))


@tool(together("Fractional"))
def compiling_in_a_second_thread(model, x, run):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(step, compiled, x).result()
    with torch.compiler.set_stance("fail_on_recompile"):
        return run(lambda: step(compiled, x))


def onnx_answer(stored, x):
    import onnx
    import onnxruntime

    (output,) = onnxruntime.InferenceSession(stored).run(None, {"x": x.numpy()})
    nodes = onnx.load_from_string(stored).graph.node
    return [node.op_type for node in nodes], torch.from_numpy(output)


@tool(together("Fractional", "Unpool", "AdaptiveMax", "AdaptiveAvgPool3d"), reached_by=())
def onnx_export(model, x, run):
    program = torch.onnx.export(model, (x,), verbose=False)
    return onnx_answer(program.model_proto.SerializeToString(), x)


@tool(together("Fractional", "Unpool"), reached_by=())
def torchscript_onnx_export(model, x, run):
    stored = io.BytesIO()
    torch.onnx.export(model, (x,), stored, dynamo=False, input_names=["x"])
    return onnx_answer(stored.getvalue(), x)


@contextlib.contextmanager
def process_group_of_one():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        yield torch.distributed.init_device_mesh("cpu", (1,))
    finally:
        torch.distributed.destroy_process_group()


@tool(together())
def fsdp2(model, x, run):
    from torch.distributed.fsdp import fully_shard

    with process_group_of_one() as mesh:
        for module in (*model.branches, model):
            fully_shard(module, mesh=mesh)
        return run(lambda: step(model, x)), [each.grad.to_local() for each in model.parameters()]


def answer(name, model, x, run=lambda work: work()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = TOOLS[name].use(model, x, run)
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, found)
