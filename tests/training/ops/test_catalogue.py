import dataclasses
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from tests.training import runs
from training.model.llama import Block
from training.model.rope import rotations
from training.ops import catalogue, fp8
from training.ops.catalogue import OPS


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


def test_a_block_compiles_to_one_graph_whichever_variants_lead(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    for op in (OPS[name] for name in ("rms_norm", "rope", "swiglu")):
        offered = [op.variants[name] for name in ("triton", "compiled") if name in op.variants]
        monkeypatch.setattr(op, "order", tuple(offered))
    coarse = dataclasses.replace(OPS["linear"].variants["fp8"], suits=fp8.takes)
    monkeypatch.setattr(OPS["linear"], "order", (coarse,))
    products = []

    def count(graph, _inputs):
        nodes = [node for part in graph.modules() for node in part.graph.nodes]
        products.extend(node for node in nodes if node.target is torch._scaled_mm)
        return graph

    block, x = Block(runs.SHAPE, 0), torch.randn(1, 9, runs.SHAPE.width, requires_grad=True)
    tables = rotations(runs.SHAPE, torch.arange(9)[None])
    torch.compile(block.compute, backend=count, fullgraph=True)(x, *tables, None, None)[0].sum().backward()

    assert len(products) == 7 * 3 and x.grad.isfinite().all()


def test_chats_of_many_lengths_and_sampling_between_them_take_few_compilations(monkeypatch):
    counter, op = CompileCounterWithBackend("eager"), OPS["rms_norm"]
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counter))
    fresh = dataclasses.replace(op.variants["compiled"], run=catalogue._compiled(op.reference.run))
    monkeypatch.setattr(op, "order", (fresh,))
    weight = torch.ones(8, requires_grad=True)
    for time in range(5, 25):
        op(torch.ones(1, time, 8, requires_grad=True), weight, 1e-5)
        with torch.no_grad():
            op(torch.ones(time - 4, 1, 8), weight, 1e-5)
    assert counter.frame_count == 2  # for the first length, and for any


def test_fp8_outside_a_compiled_block_takes_one_compilation_for_each_shape_of_weight():
    counter = CompileCounterWithBackend("eager")
    multiply = torch.compile(fp8.aligned_linear, backend=counter)
    weights = [torch.nn.Parameter(torch.ones(sizes)) for sizes in ((16, 32), (32, 16))]
    for time in (21, 48, 45, 32, 50):
        for weight in weights:
            fp8.fp8_linear(torch.ones(1, time, weight.shape[1], requires_grad=True), weight, multiply)
    assert counter.frame_count == len(weights)
