"""Run a compiled variant with only a span of its graphs' operations compiled, and the others eager."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx
from torch._dynamo import eval_frame
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.utils._pytree import tree_leaves

Backend = Callable[[fx.GraphModule, list[Any]], Callable[..., Any]]
_SIZES = (int, float, torch.Size)


def backend_in(callback: Any) -> Any:
    """The compiler wraps its backend many times over."""
    while hasattr(callback, "_torchdynamo_orig_backend"):
        callback = callback._torchdynamo_orig_backend
    return callback


@dataclass(frozen=True)
class Sighting:
    """An operation's result inside the compiled span, and without the compiler."""

    number: int
    compiled: Tensor
    eager: Tensor


class Dissection:
    """Operations are numbered in the order of their first run, across graph breaks."""

    def __init__(self) -> None:
        self.operations: list[fx.Node] = []
        self.sightings: list[Sighting] = []
        self._span, self._observed = range(0), False
        self._backend: Any = None
        self._graphs: dict[Any, _Graph] = {}

    @contextmanager
    def compiling(self, span: range, observed: bool = False) -> Iterator[None]:
        """If `observed`, each result in the span is an output of its kernel, and is kept in `sightings`."""
        self._span, self._observed = span, observed
        from_stance = eval_frame._callback_from_stance

        def note_backend(callback: Any) -> Any:  # torch has no public way to ask which one is replaced
            if callback and (backend := backend_in(callback)) != self._capture:
                self._backend = backend
            return from_stance(callback)

        with (
            mock.patch.object(eval_frame, "_callback_from_stance", note_backend),
            torch.compiler.set_stance("default", force_backend=self._capture),
        ):
            yield

    def _capture(self, module: fx.GraphModule, _examples: list[Any]) -> Callable[..., Any]:
        backend = self._backend
        _inline_checkpoints(module)

        def run(*inputs: Any) -> Any:
            key = module, tuple(value.shape if isinstance(value, Tensor) else value for value in inputs)
            if key not in self._graphs:
                self._graphs[key] = _Graph(module, backend, self.operations)
            if self._observed:
                self.sightings = [each for each in self.sightings if each.number not in self._graphs[key]]
            return self._graphs[key].run_with(self._span, self.sightings if self._observed else None, inputs)

        return run


def _inline_checkpoints(module: fx.GraphModule) -> None:
    """Or a recomputed block would be one operation."""
    graph = module.graph
    for call in graph.find_nodes(op="call_function", target=tag_activation_checkpoint):
        body = getattr(module, call.args[0].target)
        for held in body.graph.find_nodes(op="get_attr"):
            setattr(module, held.target, getattr(body, held.target))
        inputs = dict(zip(body.graph.find_nodes(op="placeholder"), call.args[1:], strict=True))
        with graph.inserting_before(call):
            results: Any = graph.graph_copy(body.graph, inputs)
        for picked in list(call.users):
            picked.replace_all_uses_with(results[picked.args[1]])
            graph.erase_node(picked)
        graph.erase_node(call)


class _Graph(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, backend: Backend, operations: list[fx.Node]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._backend, self._operations = backend, operations
        self._numbers: dict[fx.Node, int] = {}
        self._sizes: dict[fx.Node, Any] = {}  # which are the same in every run
        self._tensors: set[fx.Node] = set()
        self._kernels: dict[Any, Callable[..., Any]] = {}

    def __contains__(self, number: int) -> bool:
        return number in self._numbers.values()

    def run_with(self, span: range, sightings: list[Sighting] | None, inputs: tuple[Any, ...]) -> Any:
        self._inside = [node for node, number in self._numbers.items() if number in span]
        self._sightings = sightings
        self._results: dict[fx.Node, Any] = {}
        return self.run(*inputs)

    def run_node(self, n: fx.Node) -> Any:
        if n in self._sizes:
            return self._sizes[n]
        if n in self._inside:
            if n is self._inside[0]:
                self._run_span()
            return self._results.pop(n, None)
        value = super().run_node(n)
        if n.op != "output" and n not in self._numbers:
            self._learn(n, value)
        return value

    def _learn(self, node: fx.Node, value: Any) -> None:
        if isinstance(value, Tensor):
            self._tensors.add(node)
        if not node.op.startswith("call"):
            return
        packed = [
            each for each in node.all_input_nodes if each in self._numbers and each not in self._tensors
        ]
        if isinstance(value, _SIZES):
            self._sizes[node] = value
        elif packed:  # only tensors can cross a cut, so taking a tuple apart belongs to making it
            self._numbers[node] = self._numbers[packed[0]]
        else:
            self._numbers[node] = len(self._operations)
            self._operations.append(node)

    def _run_span(self) -> None:
        inside, observed = self._inside, self._sightings is not None
        tensors = [node for node in inside if node in self._tensors]
        outputs = [node for node in tensors if observed or any(user not in inside for user in node.users)]
        module, inputs = self._module_of(outputs)
        if (key := (inside[0], inside[-1], observed)) not in self._kernels:
            self._kernels[key] = self._backend(module, inputs)
        eager = self._eagerly(outputs) if observed else ()
        self._results = dict(zip(outputs, self._kernels[key](*inputs), strict=True))
        if self._sightings is not None:
            for node, plain in zip(outputs, eager, strict=True):
                self._sightings.append(Sighting(self._numbers[node], self._results[node].detach(), plain))

    def _eagerly(self, outputs: list[fx.Node]) -> list[Tensor]:
        module, inputs = self._module_of(outputs)  # anew, as a backend may change the one that it gets
        copies = (value.detach().clone() for value in inputs)
        return tree_leaves(module(*copies))

    def _module_of(self, outputs: list[fx.Node]) -> tuple[fx.GraphModule, list[Tensor]]:
        graph, inputs = fx.Graph(), []
        copies: dict[fx.Node, Any] = {}
        needed = (each for node in self._inside for each in node.all_input_nodes if each not in self._inside)
        for node in sorted(dict.fromkeys(needed), key=lambda node: node.op == "get_attr"):
            value = self.env[node] if node in self.env else self.run_node(node)
            if node.op == "get_attr":
                copies[node] = graph.get_attr(str(node.target))
            elif isinstance(value, Tensor):
                copies[node] = graph.placeholder(node.name)
                inputs.append(value)
            else:
                copies[node] = value
        for node in self._inside:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta.pop("example_value", None)  # a fake tensor of the first compilation
        graph.output(tuple(copies[node] for node in outputs))
        return fx.GraphModule(self.module, graph), inputs
