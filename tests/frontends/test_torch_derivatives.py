"""Gradients, tangents and batches of wrapped kernels, against finite differences and PyTorch's own."""

import dataclasses
import inspect

import numpy as np
import pytest

import eltc
from eltc.ops import OPS
from support.effort import sampled
from support.interpreted import interpreted  # noqa: F401

torch = pytest.importorskip("torch")
from eltc.frontends.torch.derivatives import CONSTANT, RULES  # noqa: E402

F, wrap = torch.nn.functional, eltc.torch.wrap
TABLE = np.float64([2, 7, 5])
on_the_reference = pytest.mark.usefixtures("interpreted")


def uniform(*shape, low=0.1, high=0.9, seed=0, dtype=torch.float64):
    values = np.random.default_rng([seed, *shape]).uniform(low, high, shape)
    return torch.tensor(values).to(dtype).requires_grad_()


def gradcheck(function, *operands):
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, fast_mode=True)


def gradients(function, *operands):
    y = function(*operands)
    return y, *torch.autograd.grad(y, operands, uniform(*y.shape, seed=9, dtype=y.dtype).detach())


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def assigned(x, row):
    y = x * 2
    y[1:, ::2] = row[::2]
    y[0] *= y[2]
    return y


# Each takes arrays of the shapes (3, 4) and (4,).
GRAPHS = {
    "rms norm": rms_norm,
    "broadcasts": lambda x, w: x[:, :1, None] * w + np.broadcast_to(w[:1], (3, 2, 4)) + np.ones_like(x)[:, None],
    "statistics": lambda x, w: (x.var(0) * w, x.std(ddof=1), x.mean((0, 1)), np.linalg.norm(x, axis=1)),
    "extremes": lambda x, w: x.max(0) * w + x.min(-1, keepdims=True) + x.prod(0),
    "softmax": lambda x, w: eltc.softmax(x * w) + eltc.softmax(x, 0),
    "shapes": lambda x, w: (x.reshape(2, -1).T, eltc.relayout(x[None] * w, "HWC", "CHW"), x.ravel()[::-3], x[1, 2]),
    "joins": lambda x, w: (np.concatenate([x, w[None], -x]), np.stack([w, x[0]], 1), np.roll(x, 1, 1)),
    "pads": lambda x, w: (np.pad(x, 1), np.pad(x, 2, "reflect"), np.pad(w, 3, "edge")),
    "repeats": lambda x, w: (np.tile(w, 2), np.repeat(x, 2, 0), np.diff(x)),
    "windows": lambda x, w: np.lib.stride_tricks.sliding_window_view(x, (2, 3)) * w[:3],
    "products": lambda x, w: (x @ w, np.einsum("ij,kj->ik", x, x)),
    "table": lambda x, w: TABLE[(x * 3).astype("uint8")] * w,
    "assignments": assigned,
    "gathers": lambda x, w: (
        w[(x * 4).astype("int32")],
        x[:, [3, 0, 0]],
        np.take_along_axis(x, x.argmax(1)[:, None], 1),
    ),
    "choices": lambda x, w: np.where(x > w, x * x, w) + np.clip(x, 0.3, w) + np.floor(x * 3) * x,
    "piecewise": lambda x, w: eltc.prelu(x - 0.5, w) + eltc.hardswish(x * 8 - 4) + eltc.hardsigmoid(x * 8 - 4),
    "smooth": lambda x, w: eltc.gelu(x * 6 - 3, "tanh") + eltc.swish(x - 0.5, w) + eltc.elu(x - 0.5, w),
    "powers": lambda x, w: x**2 + x**-1.5 + 2**w + np.ldexp(x, 3) + np.frexp(x)[0],
    "unused": lambda x, w: (x * 2, x.argmax(1)),
    "passed on": lambda x, w: (x, w.astype("float64")),
}
ELSEWHERE = {"astype", "where", "ldexp", "quantize", "dequantize", "broadcast_like"}
ELEMENTWISE = [name for name in [*RULES, "swish"] if OPS[name].lower and not OPS[name].geometry.names_sizes]
ELEMENTWISE = [name for name in ELEMENTWISE if name not in ELSEWHERE]


def test_every_op_on_floats_has_a_rule():
    lacking = set()
    for name, op in OPS.items():
        if op.traits.public and op.reference is not None and name not in {*RULES, *CONSTANT, "swish"}:
            parameters = inspect.signature(op.function).parameters.values()
            try:
                types = [np.dtype("f4") for p in parameters if p.kind is not p.KEYWORD_ONLY]
                lacking |= {name} if op.rule.resolve(types, {}).result.kind == "f" else set()
            except (TypeError, KeyError):
                pass
    assert not lacking


@on_the_reference
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_each_elementwise_rule(name):
    function = OPS[name].function
    count = sum(p.default is p.empty for p in inspect.signature(function).parameters.values())
    count = {"clip": 3}.get(name, count)
    positive = ("sqrt", "log", "log2", "log10", "logit", "power", "xlogy")
    low, high = (1.1, 3) if name == "arccosh" else (0.1, 0.9) if name in positive else (-0.9, 0.9)
    operands = [uniform(6, low=low, high=high, seed=i) for i in range(count)]
    gradcheck(wrap(lambda *xs: function(*xs)), *operands)


@on_the_reference
@pytest.mark.parametrize("name", sampled(GRAPHS, "rms norm", "broadcasts", "shapes", "joins", "assignments"))
def test_gradcheck(name):
    gradcheck(wrap(GRAPHS[name]), uniform(3, 4), uniform(4))


@on_the_reference
@pytest.mark.parametrize("name", sampled(GRAPHS, "rms norm", "joins"))
def test_second_derivatives(name):
    assert torch.autograd.gradgradcheck(wrap(GRAPHS[name]), (uniform(3, 4), uniform(4)), fast_mode=True)


@on_the_reference
@pytest.mark.parametrize("name", sampled(GRAPHS, "rms norm", "shapes", "gathers"))
def test_vmap_is_a_loop(name):
    function, x, w = wrap(GRAPHS[name]), uniform(3, 2, 4), uniform(2, 4)
    for in_dims, samples in (((1, 0), zip(x.unbind(1), w)), ((1, None), zip(x.unbind(1), [w[0]] * 2))):
        actual = torch.vmap(function, in_dims)(x, w if in_dims[1] == 0 else w[0])
        each = [function(*sample) for sample in samples]
        expected = tuple(map(torch.stack, zip(*each))) if isinstance(actual, tuple) else torch.stack(each)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@on_the_reference
@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, w: torch.func.jvp(f, (x, w), (x.cos(), w.sin())),
        lambda f, x, w: torch.func.jacrev(f, (0, 1))(x, w),
        lambda f, x, w: torch.func.jacfwd(f, 1)(x, w),
        lambda f, x, w: torch.func.hessian(lambda x: f(x, w).sum())(x),
        lambda f, x, w: torch.vmap(torch.func.grad(lambda w, row: f(row, w).sum()), (None, 0))(w, x),
        lambda f, x, w: torch.autograd.functional.jacobian(f, (x, w), vectorize=True),
        lambda f, x, w: gradients(lambda *xs: torch.utils.checkpoint.checkpoint(f, *xs, use_reentrant=False), x, w),
        lambda f, x, w: torch.func.functionalize(f)(x, w),
    ],
    ids=["jvp", "jacrev", "jacfwd", "hessian", "per sample", "vectorized", "checkpoint", "functionalize"],
)
def test_transforms_agree_with_pytorch(transform):
    x, w = uniform(3, 4), uniform(4)
    torch.testing.assert_close(
        transform(wrap(rms_norm), x, w), transform(lambda x, w: F.rms_norm(x, [4], w, 1e-6), x, w)
    )


@on_the_reference
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (eltc.relu, F.relu),
        (eltc.abs, torch.abs),
        (eltc.mish, F.mish),
        (eltc.swish, F.silu),
        (eltc.gelu, F.gelu),
        (eltc.softplus, F.softplus),
        (eltc.leaky_relu, F.leaky_relu),
        (eltc.elu, F.elu),
        (lambda x: eltc.prelu(x, np.float32(0.25)), lambda x: F.prelu(x, torch.tensor([0.25]))),
        (lambda x: eltc.hardswish(x * 3), lambda x: F.hardswish(x * 3)),
        (lambda x: eltc.hardsigmoid(x * 3), lambda x: F.hardsigmoid(x * 3)),
        (lambda x: x[3:5].std() + np.std(x[3:5]) + np.nanstd(x[3:5]), lambda x: x[3:5].std()),
        (lambda x: np.linalg.norm(x[3:5]) + np.linalg.norm(x[2:6]), lambda x: x[3:5].norm() + x[2:6].norm()),
        (lambda x: np.linalg.vector_norm(x[3:5], ord=3), lambda x: x[3:5].norm(3)),
        (eltc.sigmoid, torch.sigmoid),
        (lambda x: eltc.gelu(x, "tanh"), lambda x: F.gelu(x, approximate="tanh")),
        (lambda x: np.clip(x, 0, 1), lambda x: x.clamp(0, 1)),
        (lambda x: np.maximum(x, x[::-1]), lambda x: torch.maximum(x, x.flip(0))),
        (lambda x: abs(x).min(), lambda x: x.abs().amin()),
        (lambda x: x[2:6].prod() + x[1:4].prod(), lambda x: x[2:6].prod() + x[1:4].prod()),
        (lambda x: x**0 + x**2, lambda x: x**0 + x**2),
    ],
)
def test_kinks_ties_and_large_values_follow_pytorch(ours, theirs):
    x = torch.tensor([-1e4, -100, -1, 0, 0, 1, 30, 1e4], requires_grad=True)
    torch.testing.assert_close(gradients(wrap(ours), x), gradients(theirs, x))


@on_the_reference
def test_quantize_and_dequantize_pass_the_gradient_as_fake_quantization_does():
    x = torch.linspace(-40, 40, 642).reshape(3, -1).requires_grad_()
    scales, zeros = torch.tensor([0.25, 0.125, 0.5]), torch.tensor([3, -7, 0], dtype=torch.int8)
    whole = wrap(lambda x: eltc.dequantize(eltc.quantize(x, 0.1, 3, "int8"), 0.1, 3))
    expected = gradients(lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -128, 127), x)
    torch.testing.assert_close(gradients(whole, x), expected, rtol=0, atol=0)
    by_row = wrap(lambda x, s, z: eltc.dequantize(eltc.quantize(x, s, z, axis=0), s, z, axis=0))
    expected = gradients(lambda x: torch.fake_quantize_per_channel_affine(x, scales, zeros.int(), 0, -128, 127), x)
    torch.testing.assert_close(gradients(lambda x: by_row(x, scales, zeros), x), expected, rtol=0, atol=0)

    def learnable(x, scale):
        return torch._fake_quantize_learnable_per_tensor_affine(x, scale, torch.zeros(1), -128, 127)

    scale = torch.tensor([0.25], requires_grad=True)
    learned = wrap(lambda x, scale: eltc.dequantize(eltc.quantize(x, scale, 0, "int8"), scale))
    torch.testing.assert_close(gradients(learned, x, scale), gradients(learnable, x, scale), rtol=1e-4, atol=1e-5)


@on_the_reference
@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": 1, "block_size": 4}])
def test_scales_that_are_found_from_the_values_are_constants(options):
    x = uniform(3, 10, low=-2, dtype=torch.float32)
    y = wrap(lambda x: eltc.dequantize(*eltc.dynamic_quantize(x, "int8", **options), **options))(x)
    assert torch.equal(torch.autograd.grad(y, x, x)[0], x)


@on_the_reference
def test_an_op_without_a_derivative_is_named():
    y = wrap(lambda x: (x.view("int64") & 1 << 62).view("float64"))(uniform(3))
    with pytest.raises(eltc.TraceError, match="view has no derivative"):
        y.sum().backward()


@on_the_reference
def test_keywords_numbers_and_static_values():
    function = wrap(eltc.jit(lambda x, n, *, k, w, kind: x**n * k + (w if kind == "sum" else -w), static="n"))
    for n, kind in ((2, "sum"), (3, "difference")):
        gradcheck(lambda x, w: function(x, n, w=w, kind=kind, k=0.5), uniform(3, 4), uniform(4))  # noqa: B023


LAYERS = {
    "mish": (lambda x, w: eltc.mish(x * w), lambda x, w: F.mish(x * w)),
    "swiglu": (lambda x, w: eltc.swish(x) * w, lambda x, w: F.silu(x) * w),
    "rms norm": (rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)),
}


@pytest.mark.parametrize("name", sampled(LAYERS, "swiglu"))
@pytest.mark.parametrize("dtype", sampled([torch.float32, torch.bfloat16], torch.float32))
@pytest.mark.exhaustive(target="vulkan")
def test_compiled_gradients(name, dtype, target):
    ours, theirs = LAYERS[name]
    x, w = uniform(40, 72, low=-4, high=4, dtype=dtype), uniform(72, dtype=dtype)
    actual = gradients(wrap(eltc.jit(ours, target=target)), x, w)
    expected = gradients(lambda x, w: theirs(x.double(), w.double()).to(dtype), x, w)
    tolerance = 1e-5 if dtype == torch.float32 else 0.05
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["rms norm", "softmax", "extremes", "joins", "assignments", "table"])
def test_gradcheck_of_compiled_kernels(name):
    assert torch.autograd.gradcheck(wrap(GRAPHS[name]), (uniform(3, 4), uniform(4)), fast_mode=True)


@on_the_reference
def test_branches_and_nested_results():
    def function(x):
        return {"y": (x * x if x.sum() > 0 else -x, None), "sum": x.sum()}

    kernel, x = wrap(function), torch.tensor([[1.0, 2], [-3, 1]], requires_grad=True)
    for row, slope in zip(x, ([3, 5], [0, 0])):
        found = kernel(row)
        assert (
            found["y"][1] is None and torch.autograd.grad(found["y"][0].sum() + found["sum"], row)[0].tolist() == slope
        )
    assert torch.vmap(lambda row: kernel(row)["y"][0])(x).tolist() == [[1, 4], [3, -1]]


@on_the_reference
def test_a_captured_parameter_does_not_lose_its_gradient_in_silence():
    weight = torch.nn.Parameter(torch.ones(3))
    y = wrap(lambda x: x * weight)(uniform(3))
    with pytest.raises(eltc.TraceError, match="captured tensor has no derivative"):
        y.sum().backward()


@on_the_reference
def test_a_wrapped_kernel_fuses_into_another():
    inner = wrap(rms_norm)
    gradcheck(wrap(lambda x, w: inner(x * x, w) + x), uniform(3, 4), uniform(4))


class Layer:
    gain, calls = 2.0, 0


@dataclasses.dataclass
class Settings:
    gain: float = 2.0


@on_the_reference
@pytest.mark.parametrize("kind", [Layer, Settings])
def test_a_static_object_may_not_change_before_the_backward_pass(kind):
    function, x, layer = wrap(eltc.jit(lambda x, layer: x * layer.gain, static="layer")), uniform(3), kind()
    first = function(x, layer)
    layer.gain = 3.0
    second = function(x, layer)
    layer.calls = 2  # which the function does not read
    assert torch.autograd.grad(second.sum(), x)[0].tolist() == [3] * 3
    with pytest.raises(eltc.TraceError, match="layer changed between the call and its backward pass"):
        first.sum().backward()


@on_the_reference
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_may_capture_a_parameter(mode):
    weight, x = torch.nn.Parameter(torch.tensor([1.0, 2, 3])), torch.ones(3)

    class Model(torch.nn.Module):
        def forward(self, x):
            return wrap(lambda x: x * weight)(x)

    with mode():
        assert Model()(x).tolist() == torch.export.export(Model(), (x,)).module()(x).tolist() == [1, 2, 3]


def test_a_sequence_of_text_is_refused_by_name():
    with pytest.raises(eltc.DTypeError, match="kinds"):
        wrap(lambda x, kinds: x.astype(kinds[0]))(uniform(3), ("float32",))
