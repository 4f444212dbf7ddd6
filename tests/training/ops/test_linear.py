import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from training.ops.linear import Linear, product

sizes = st.integers(1, 70)


@given(st.integers(1, 3), sizes, sizes, sizes, st.sampled_from(["dense", "strided", "broadcast"]))
def test_values_and_gradients_equal_the_formula_in_float64(rows, time, inputs, outputs, layout):
    def draw(width):
        wide = torch.randn(rows, time, 2 * width)
        layouts = {"strided": wide[..., ::2], "broadcast": wide[:1, :1, :1].expand(rows, time, width)}
        return layouts.get(layout, wide[..., :width].contiguous())

    torch.manual_seed(0)
    layer, x, upstream = Linear(inputs, outputs), draw(inputs).requires_grad_(), draw(outputs)

    found = layer(x)
    found.backward(upstream)

    weight, close = layer.weight.double(), {"atol": 1e-4, "rtol": 1e-4, "check_dtype": False}
    assert_close(found, x.double() @ weight.T, **close)
    assert_close(x.grad, upstream.double() @ weight, **close)
    assert_close(layer.weight.grad, torch.einsum("rto,rti->oi", upstream.double(), x.double()), **close)


def test_a_compiled_product_holds_no_call_that_inductor_cannot_lower():
    graphs = []
    compiled = torch.compile(product, backend=lambda graph, _: graphs.append(graph.code) or graph)
    left, right = torch.ones(2, 3), torch.ones(3, 4)
    assert compiled(left, right).eq(3).all()
    assert len(graphs) == 1 and "mkldnn" not in graphs[0]
