"""Kernels as PyTorch operators, and on tensors."""

import numpy as np
import pytest

import eltc

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def gated():
    return eltc.torch.wrap(eltc.jit(lambda gate, up, k=1: eltc.relu(gate) * up * k))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
@pytest.mark.exhaustive(dtype=torch.int32)
def test_tensors_in_and_out(gated, dtype):
    gate, up = (torch.arange(-6, 6).reshape(3, 4).to(dtype), torch.arange(3).to(dtype))
    torch.testing.assert_close(gated(gate.T, up), gate.T.relu() * up, rtol=0, atol=0)
    torch.testing.assert_close(gated(gate.T, up=up, k=2), gate.T.relu() * up * 2, rtol=0, atol=0)


def test_several_results_and_float8():
    x = torch.linspace(-3, 3, 8).reshape(2, 4)
    codes, scale, _ = eltc.torch.wrap(eltc.dynamic_quantize)(x, "float8_e4m3fn", axis=0)
    assert torch.equal(codes.view(torch.uint8), (x / scale[:, None]).to(torch.float8_e4m3fn).view(torch.uint8))
    assert torch.equal(eltc.torch.wrap(lambda q: q.astype("float32"))(codes), codes.float())


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(1, 2, 8))
        self.centred = eltc.torch.wrap(lambda x, w, k: ((x - x.max(-1, keepdims=True)) * w * k, x.min(-1)))

    def forward(self, x):
        y, least = self.centred(x + 1, self.weight, k=0.5)
        return y + least[:, None]

    def expected(self, x):
        return ((x + 1) - (x + 1).amax(-1, True)) * self.weight * 0.5 + (x + 1).amin(-1, True)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)])
def test_under_torch_compile(backend):
    block = Block()
    compiled = torch.compile(block, fullgraph=True, backend=backend)
    for rows in (3, 5, 9):
        x = torch.randn(rows, 8)
        torch.testing.assert_close(compiled(x), block.expected(x))
    with pytest.raises(eltc.TraceError, match="has no gradient"):
        compiled(x).sum().backward()


def test_under_torch_export():
    block = Block()
    program = torch.export.export(block, (torch.randn(3, 8),), dynamic_shapes=({0: torch.export.Dim("rows")},))
    assert "torch.ops.eltc." in str(program.graph)
    x = torch.randn(7, 8)
    torch.testing.assert_close(program.module()(x), block.expected(x))


def test_a_gradient_is_a_clear_error(gated):
    result = gated(torch.ones(3, requires_grad=True), torch.ones(3))
    with pytest.raises(eltc.TraceError, match="has no gradient"):
        result.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plain_kernel_writes_into_a_tensor(dtype):
    x, out = torch.ones(4, dtype=dtype), torch.zeros(3, 4, dtype=dtype)
    assert isinstance(eltc.add(x, x), np.ndarray)
    assert eltc.add(x, x, out=(row := out[1])) is row
    assert out.sum(1).tolist() == [0, 8, 0]
    with pytest.raises(eltc.ArgumentError, match="requires grad"):
        eltc.add(x, x, out=torch.ones(4, dtype=dtype, requires_grad=True))
