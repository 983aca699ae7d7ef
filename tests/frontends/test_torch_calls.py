"""Eager calls of kernels on tensors."""

import copy
import pickle
import weakref

import numpy as np
import pytest

import eltc

torch = pytest.importorskip("torch")
from eltc.frontends.torch import tensors  # noqa: E402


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


def test_the_direct_call_gives_what_python_does(gated, monkeypatch):
    x = torch.arange(-6.0, 6).reshape(3, 4)
    operands = [(x, x), (x[:0], x[:0]), (torch._neg_view(x), x), (torch.nn.Parameter(x, requires_grad=False), x)]
    for module in (None, "wrapped", "tensors"):
        if module:
            monkeypatch.setattr(f"eltc.frontends.torch.{module}.call_directly", tensors._call_through_numpy)
        for a, b in operands:
            torch.testing.assert_close(gated(a, b), a.relu() * b, rtol=0, atol=0)


def test_a_result_owns_its_memory_and_frees_its_operands(gated):
    x = torch.ones(3, 4)
    result, watched = gated(x, x), weakref.ref(x)
    del x
    gated(torch.zeros(3, 4), torch.zeros(3, 4))
    assert watched() is None and result.add_(1).tolist() == [[2] * 4] * 3


def test_meta_tensors_give_meta_tensors(gated, compilations):
    x = torch.empty(5, 1, device="meta", dtype=torch.bfloat16)
    result = gated(x, torch.empty(3, device="meta"))
    assert (result.device.type, result.shape, result.dtype) == ("meta", (5, 3), torch.float32)
    gated(x.requires_grad_(), x).sum().backward()
    assert x.grad.is_meta and not compilations
    with pytest.raises(eltc.ArgumentError, match="on cpu and meta"):
        gated(x, torch.ones(3))


def test_numpy_scalars_keep_their_type(gated):
    x = torch.ones(3, 4)
    for k, dtype in ((np.float32(3), torch.float32), (np.float64(3), torch.float64)):
        for needs_gradient in (False, True):
            result = gated(x.requires_grad_(needs_gradient), x, k)
            assert result.dtype == dtype and result.tolist() == [[3] * 4] * 3


def test_a_layer_with_a_kernel_is_pickled_and_copied(gated):
    layer, x = torch.nn.Identity(), torch.arange(-6.0, 6).reshape(3, 4)
    layer.activation = gated
    for other in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert torch.equal(other.activation(x, x), x.relu() * x)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((torch.ones(2), torch.ones(2)), {"out": torch.ones(2)}, eltc.ArgumentError, "for out=, call the kernel"),
        ((torch.eye(2).to_sparse(), 1), {}, eltc.ArgumentError, "dense CPU tensors"),
        ((torch.ones(2, dtype=torch.complex64), 1), {}, eltc.DTypeError, "complex64"),
        (([torch.ones(2)], 1), {}, eltc.ArgumentError, "not in a list"),
        ((torch.ones(2), torch.ones(3)), {}, eltc.ShapeError, "do not broadcast"),
        ((torch.ones(2),), {}, eltc.CallError, "missing"),
    ],
)
def test_refusals(gated, arguments, options, error, message):
    with pytest.raises(error, match=message):
        gated(*arguments, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plain_kernel_writes_into_a_tensor(dtype):
    x, out = torch.ones(4, dtype=dtype), torch.zeros(3, 4, dtype=dtype)
    assert isinstance(eltc.add(x, x), np.ndarray)
    assert eltc.add(x, x, out=(row := out[1])) is row
    assert out.sum(1).tolist() == [0, 8, 0]
    with pytest.raises(eltc.ArgumentError, match="requires grad"):
        eltc.add(x, x, out=torch.ones(4, dtype=dtype, requires_grad=True))


def test_nested_results_are_tensors():
    found = eltc.torch.wrap(lambda x: {"y": (x + x, None)})(torch.ones(4))
    assert found["y"][1] is None and torch.equal(found["y"][0], torch.full([4], 2.0))


def test_a_kernel_that_works_in_place_is_not_wrapped():
    with pytest.raises(eltc.ArgumentError, match="to work in place"):
        eltc.torch.wrap(eltc.jit(lambda x: x.fill(0), inplace=True))
