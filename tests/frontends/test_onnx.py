"""Loading, cutting and exporting ONNX models. Most checks use `.reference`, which compiles nothing."""

import inspect
import pickle
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import eltc
from eltc.frontends.onnx.operators import OPERATORS
from support.onnx_models import parsed
from support.paths import ROOT

Backend = eltc.onnx.Backend
X = np.array([[-2, -0.5, 0], [0.5, 1, 7]], np.float32)


def assert_same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


def signatures(model, **cut):
    (export,) = eltc.onnx.exports(model, **cut)
    return re.search(r"\((.*)\)", repr(export))[1]


def affine():
    text = "affine (float[n,3] x) => (float[n,3] y) { t = Mul(x, w)  s = Add(t, b)  y = Relu(s) }"
    return parsed(text, w=np.float32([1, 2, 3]), b=np.float32(1))


AFFINE = np.maximum(X * np.float32([1, 2, 3]) + 1, 0)


def network():
    text = """net (float[n,3] x, float[n,3] unused) => (float[n,3] y) {
        h = MatMul(x, w)  g = MatMul(h, w)  s = Add(h, g)  r = Relu(s)  y = Hardmax(r)
    }"""
    return parsed(text, w=np.eye(3, dtype=np.float32))


def test_a_model_is_one_kernel_for_any_batch_size(target, compilations):
    kernel = eltc.onnx.load(affine()).with_options(target=target)
    assert isinstance(kernel, eltc.Kernel)
    assert_same(kernel(np.tile(X, (50, 1))), np.tile(AFFINE, (50, 1)))
    out = np.empty((140, 3), np.float32)
    kernel(x=np.tile(X, (70, 1)), out=out)
    assert_same(out, np.tile(AFFINE, (70, 1)))
    assert len(compilations) <= 1


def test_a_model_fuses_into_another_kernel():
    kernel = eltc.onnx.load(affine().SerializeToString())
    assert_same(eltc.jit(lambda x: kernel(-x) + 1).reference(-X), AFFINE + 1)


def test_tensor_names_become_distinct_parameters():
    names = ["input.1", "input_1", "input/1", "0", "lambda", "größe", "a b\n"]
    graph = helper.make_graph(
        [helper.make_node("Sum", names, ["/sum:0"]), helper.make_node("Neg", ["0"], ["%"])],
        "",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch size"]) for name in names],
        [helper.make_empty_tensor_value_info(name) for name in ("%", "/sum:0")],
    )
    kernel = eltc.onnx.load(helper.make_model(graph))
    parameters = ["input_1_", "input_1", "input_1__", "_0", "lambda_", "größe", "a_b_"]
    assert list(inspect.signature(kernel).parameters) == parameters
    values = {name: np.float32([i]) for i, name in enumerate(parameters)}
    assert_same(kernel.reference(**values), np.float32([[-3], [21]]))
    assert repr(kernel.export()).startswith("<eltc export model(float32[batch_size], ")


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        (X.astype(np.float64), eltc.DTypeError, r"affine, x: got float64; accepted: float32\[n,3\]"),
        (X[0], eltc.ShapeError, r"rank 1; accepted: float32\[n,3\]"),
        (X[:, :1], eltc.ShapeError, r"got shape \(2, 1\), accepted: float32\[n,3\]"),
    ],
)
def test_declared_types_and_shapes_are_checked(argument, error, message):
    with pytest.raises(error, match=message):
        eltc.onnx.load(affine())(argument)


def test_a_python_number_takes_the_declared_type():
    kernel = eltc.onnx.load(parsed("g (int8[n] x, int8 k) => (int8[n] y) { y = Add(x, k) }"))
    assert_same(kernel.reference(np.int8([1, 127]), 1), np.int8([2, -128]))
    with pytest.raises(eltc.ArgumentError, match="300 does not fit int8"):
        kernel.reference(np.int8([1]), 300)
    with pytest.raises(eltc.DTypeError, match="accepted: int8"):
        kernel.reference(np.int8([1]), 0.5)


def test_options_and_pickling_keep_the_model():
    kernel = eltc.onnx.load(affine())
    for each in (kernel, kernel.with_options(fast=True)):
        copy = pickle.loads(pickle.dumps(each))
        assert_same(copy.reference(X), AFFINE)
        assert repr(copy.export()) == "<eltc export affine(float32[n,3])>"


def test_inputs_that_choose_the_code_are_compile_time_values():
    text = "g (int32[1] a, float[2,3] x) => (y) { axes = Cast<to=7>(a)  y = Unsqueeze(x, axes) }"
    kernel = eltc.onnx.load(parsed(text))
    assert kernel.reference(np.int32([0]), X).shape == (1, 2, 3)
    assert kernel.reference([-1], X).shape == (2, 3, 1)
    assert repr(kernel.export(a=[1])) == "<eltc export g(float32[2,3])>"
    with pytest.raises(eltc.ArgumentError, match="a chooses the code"):
        kernel.export()


def test_local_functions_are_inlined():
    text = """g (float[2,3] x) => (y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["": 21]> Twice (a) => (b) { b = Add(a, a) }"""
    assert_same(eltc.onnx.load(parsed(text)).reference(X), 2 * X)


def test_a_missing_onnx_package_names_the_extra():
    code = "import sys; sys.modules['onnx'] = None; import eltc; eltc.onnx"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "pip install onnx" in run.stderr


# Exports


@pytest.mark.parametrize(
    ("stem", "name"), [("pre-process.v2", "pre-process.v2"), ("my model (1)", "my_model__1_"), ("__x", "_x")]
)
def test_exports_are_named_after_the_file(tmp_path, stem, name):
    onnx.save(affine(), tmp_path / f"{stem}.onnx")
    assert [each.name for each in eltc.onnx.exports(tmp_path / f"{stem}.onnx")] == [name]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("[n,3]", "[n,1]", "float32[n,3], float32[n,1]"),
        ("[n,1]", "[1,m]", "float32[n,1], float32[1,m]"),
        ("[?,?]", "[?,?]", "float32[a_0,a_1], float32[a_0,a_1]"),
        ("[?,3]", "[n,c]", "float32[n,3], float32[n,3]"),
        ("[n,m]", "[m]", "float32[n,m], float32[m]"),
        ("[-1]", "", "float32[a_0], float32[]"),
    ],
)
def test_dimensions_that_meet_share_a_name(a, b, expected):
    assert signatures(parsed(f"g (float{a} a, float{b} b) => (y) {{ y = Add(a, b) }}")) == expected


def test_an_input_without_a_shape_needs_a_signature():
    kernel = eltc.onnx.load(parsed("g (float[] x) => (y) { y = Neg(x) }"))
    assert_same(kernel.reference(X), -X)
    assert repr(kernel.export("float32[...]")) == "<eltc export g(float32[...])>"
    with pytest.raises(eltc.ArgumentError, match="pass export a signature"):
        kernel.export()


# Cutting


def test_one_message_lists_every_unsupported_operator():
    with pytest.raises(eltc.TraceError, match=r"lacks: Hardmax, MatMul \(2 nodes\); .* inputs= and outputs="):
        eltc.onnx.load(network())


def test_a_cut_takes_its_inputs_in_the_given_order_with_inferred_types():
    cut = {"inputs": ["g", "h"], "outputs": ["r", "s"]}
    kernel = eltc.onnx.load(network(), **cut)
    assert list(inspect.signature(kernel).parameters) == ["g", "h"]
    assert_same(kernel.reference(X, X), np.stack([np.maximum(2 * X, 0), 2 * X]))
    assert signatures(network(), **cut) == "float32[n,3], float32[n,3]"


def test_a_cut_at_one_end():
    assert_same(eltc.onnx.load(affine(), inputs="s").reference(X), np.maximum(X, 0))
    model = parsed("g (float[2,3] x, float[2,3] z) => (y) { t = Neg(x)  y = MatMul(t, z) }")
    assert_same(eltc.onnx.load(model, outputs="t").reference(X), -X)


def test_an_initializer_is_a_constant_unless_it_is_named():
    model = affine()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    assert_same(eltc.onnx.load(model).reference(X), AFFINE)
    assert_same(eltc.onnx.load(model, inputs=["x", "b"], outputs="s").reference(X, 0), X * np.float32([1, 2, 3]))


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"outputs": ["unuse"]}, "'unuse', which is not one of its tensors; similar: 'unused'"),
        ({"inputs": ["g"], "outputs": ["r"]}, "also depend on 'x'"),
        ({"inputs": ["g", "g"]}, "'g' twice"),
        ({"outputs": []}, "outputs is empty"),
        ({"inputs": 3}, "accepted: tensor names"),
    ],
)
def test_a_wrong_cut(cut, message):
    with pytest.raises(eltc.ArgumentError, match=message):
        eltc.onnx.load(network(), **cut)


# Files


def saved_with_external_data(model, path):
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path.with_name("weights.bin")


def test_external_data_is_read_and_travels_with_a_pickle(tmp_path):
    weights = saved_with_external_data(affine(), tmp_path / "m.onnx")
    data = pickle.dumps(eltc.onnx.load(str(tmp_path / "m.onnx")))
    weights.unlink()
    assert_same(pickle.loads(data).reference(X), AFFINE)


def test_a_cut_reads_only_its_own_external_data(tmp_path):
    saved_with_external_data(network(), tmp_path / "m.onnx").unlink()
    assert signatures(tmp_path / "m.onnx", inputs="s", outputs="r") == "float32[n,3]"


def test_external_data_that_cannot_be_read(tmp_path):
    path = tmp_path / "m.onnx"
    weights = saved_with_external_data(affine(), path)
    model = onnx.load(path, load_external_data=False)
    with pytest.raises(eltc.ArgumentError, match="pass the model's path"):
        eltc.onnx.load(model)

    (tmp_path / "inner").mkdir()
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = "../weights.bin"
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(eltc.ArgumentError, match="cannot read its external data"):
        eltc.onnx.load(tmp_path / "inner/m.onnx")

    for damage in (lambda: weights.write_bytes(b"short"), weights.unlink):
        damage()
        with pytest.raises(eltc.ArgumentError, match="'w': cannot read its external data"):
            eltc.onnx.load(path)


def test_what_is_not_a_model(tmp_path):
    (tmp_path / "text.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    for source, message in [
        (tmp_path / "none.onnx", "cannot read .*none.onnx: No such file"),
        (tmp_path, "cannot read"),
        (tmp_path / "text.onnx", "text.onnx is damaged, or is not an ONNX model"),
        (affine().graph, "got a GraphProto; accepted: a path"),
    ]:
        with pytest.raises(eltc.ArgumentError, match=message):
            eltc.onnx.load(source)


def test_every_truncation_is_refused(tmp_path):
    model = affine()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(len(data)):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(eltc.ArgumentError, match=r"m\.onnx is damaged"):
            eltc.onnx.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("cut", [{}, {"inputs": "t"}])
def test_a_changed_byte_gives_a_kernel_or_an_eltc_error(cut):
    text = """g (float[n,3] x) => (y) {
        t = LeakyRelu<alpha=0.5>(x)  c = Constant<value=float[1] {2}>()  p = Transpose<perm=[1,0]>(t)
        u = Unsqueeze(p, axes)  q = QuantizeLinear<axis=0>(u, c)  y = Cast<to=1>(q)
    }"""
    data = parsed(text, axes=[0]).SerializeToString()
    refused = 0
    for position in range(len(data)):
        for mask in (1, 2, 0x10, 0x80):
            changed = bytearray(data)
            changed[position] ^= mask
            try:
                eltc.onnx.exports(bytes(changed), **cut)
            except eltc.Error:
                refused += 1
    assert refused > len(data)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Add(x, z)", eltc.ArgumentError, "nothing defines the tensor 'z'"),
        ("t = Neg(y)  y = Neg(t)", eltc.ArgumentError, "depends on itself"),
        ("y = Neg(x)  y = Abs(x)", eltc.ArgumentError, "defines the tensor 'y' twice"),
        ("y = Add(x)", eltc.ArgumentError, "Add 'y' has 1 inputs"),
        ("y = Cast(x)", eltc.ArgumentError, "lacks the attribute 'to'"),
        ("y = Relu<alpha=1.0>(x)", eltc.ArgumentError, "attribute 'alpha', which its opset does not define"),
        ("y = Add(x, i)", eltc.DTypeError, "Add 'y': 'i' is int32; accepted: float32"),
        ("y = Sqrt(i)", eltc.DTypeError, "Sqrt 'y': 'i' is int32; accepted: float16"),
        ("y = Cast<to=8>(x)", eltc.DTypeError, "its ONNX type is string"),
        ("y = Concat<axis=1>(x, x)", eltc.ArgumentError, "axis 1 is out of bounds"),
        ("a = Constant<value_ints=[0,0]>()  y = Unsqueeze(x, a)", eltc.ArgumentError, "2 different axes"),
        ("y = BatchNormalization<training_mode=1>(x, x, x, x, x)", eltc.TraceError, "training mode"),
    ],
)
def test_a_faulty_graph_is_refused_when_it_is_loaded(body, error, message):
    with pytest.raises(error, match=message):
        eltc.onnx.load(parsed(f"g (float[3] x, int32[3] i) => (y) {{ {body} }}"))


# Operators, where ONNX's node cases leave something out


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (11, "y = Unsqueeze<axes=[-1,0]>(x)", X[None, ..., None]),
        (11, "t = Unsqueeze<axes=[1]>(x)  y = Squeeze<axes=[1]>(t)", X),
        (11, 'y = Clip(x, "", one)', np.minimum(X, 1)),
        (11, "y = Dropout<ratio=0.5>(x)", X),
        (11, "q = QuantizeLinear(x, one)  y = DequantizeLinear(q, one)", np.maximum(np.rint(X), 0)),
        (9, "y = Clip<min=0.0>(x)", np.maximum(X, 0)),
        (9, "y = Slice<starts=[1], ends=[9], axes=[1]>(x)", X[:, 1:]),
        (6, "y = Relu(x)", np.maximum(X, 0)),
    ],
)
def test_old_opsets(opset, body, expected):
    model = parsed(f"g (float[2,3] x) => (y) {{ {body} }}", opset, one=np.float32(1))
    assert_same(eltc.onnx.load(model).reference(X), expected)


def test_operators_that_the_opset_lacks_or_defines_otherwise():
    model = parsed("g (float[2,3] x) => (y) { t = Add<broadcast=1, axis=0>(x, x)  y = Gelu(t) }", 6)
    with pytest.raises(eltc.TraceError, match="lacks: Add of opset 6, Gelu of opset 6;"):
        eltc.onnx.load(model)


def node_kernel(operator, *inputs, opset=23, **attributes):
    """The model of one node whose first input is a parameter, and whose others are initializers."""
    names = [f"x{i}" for i in range(len(inputs))]
    model = parsed("g (x0) => (y) { }", opset, **dict(zip(names[1:], inputs[1:])))
    model.graph.node.append(helper.make_node(operator, names, ["y"], **attributes))
    return eltc.onnx.load(model), model


@pytest.mark.parametrize(
    ("operator", "a", "b", "expected"),
    [
        ("Div", np.int32([-7, 7, 1]), np.int32([2, -2, 0]), np.int32([-3, -3, 0])),
        ("Pow", np.int64([3]), np.uint64([39]), np.int64([3**39])),
        ("Pow", np.int32([9]), np.float16([0.5]), np.int32([3])),
        ("Pow", np.float16([-1]), np.int32([2049]), np.float16([-1])),
        ("Pow", np.float32([-2]), np.int64(3), np.float32([-8])),
        ("Pow", np.array([3], ml_dtypes.bfloat16), np.float16([2]), np.array([9], ml_dtypes.bfloat16)),
        ("Pow", np.array([3], ml_dtypes.bfloat16), np.int64([2]), np.array([9], ml_dtypes.bfloat16)),
        ("Clip", np.array([3], ml_dtypes.bfloat16), ml_dtypes.bfloat16(4), np.array([4], ml_dtypes.bfloat16)),
        ("QuantizeLinear", np.float32([[5, -1]]), np.float32([2]), np.uint8([[2, 0]])),
        ("DequantizeLinear", np.int8([1, 2]), np.float16([2, 4]), np.float16([2, 8])),
    ],
)
def test_onnx_rules(operator, a, b, expected):
    assert_same(node_kernel(operator, a, b)[0].reference(a), expected)


@pytest.mark.parametrize("code", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize(
    ("scale", "attributes"), [(2, {}), ([1, 2], {"axis": 0}), ([[1, 2], [4, 8]], {"block_size": 2})]
)
def test_quantizing_to_float8_without_saturation(code, scale, attributes):
    x, scale = np.float32([[1, 3e6, -3e6, 7], [0.3, 100, 1000, np.nan]]), np.float32(scale)
    kernel, model = node_kernel("QuantizeLinear", x, scale, np.zeros(scale.shape, code), saturate=0, **attributes)
    (expected,) = ReferenceEvaluator(model).run(None, {"x0": x})
    assert not np.isfinite(expected[0, 1])
    assert_same(kernel.reference(x).astype(np.float32), expected.astype(np.float32))


def test_a_per_tensor_scale_takes_one_zero_point():
    with pytest.raises(eltc.ShapeError, match=r"has shape \(3,\); accepted: one value"):
        node_kernel("QuantizeLinear", X, np.float32(1), np.uint8([1, 2, 3]))[0].reference(X)


def qlinear_model(code, zero_points=(120, 101, 99)):
    a, b, y = (name if zero_points else '""' for name in ("az", "bz", "yz"))
    text = f"""g ({code}[n,m] a, {code}[m] b) => ({code}[n,m] sum, {code}[n,m] product, {code}[n,m] gate,
                                                 {code}[n,m] leaky) {{
        sum = com.microsoft.QLinearAdd(a, a_scale, {a}, b, b_scale, {b}, y_scale, {y})
        product = com.microsoft.QLinearMul(a, a_scale, {a}, b, b_scale, {b}, y_scale, {y})
        gate = com.microsoft.QLinearSigmoid(a, a_scale, {a}, gate_scale, {y})
        leaky = com.microsoft.QLinearLeakyRelu<alpha=0.2>(a, a_scale, {a}, y_scale, {y})
    }}"""
    scales = {"a_scale": 0.0213, "b_scale": 0.0337, "y_scale": 0.0471, "gate_scale": 1 / 256}
    zeros = {name: np.array(n, code) for name, n in zip(("az", "bz", "yz"), zero_points)}
    return parsed(text, **{name: np.float32(scale) for name, scale in scales.items()}, **zeros)


def every_pair(code):
    b = np.arange(256).astype(code)
    return {"a": np.repeat(b[:, None], 256, 1), "b": b}


@pytest.mark.exhaustive(target="vulkan")
def test_qlinear_operators_against_onnxruntime_on_every_pair_of_codes(target):
    models = {"uint8": qlinear_model("uint8"), "int8": qlinear_model("int8", (-8, 3, -29))}
    for (code, model), prepared in zip(models.items(), Backend.prepare_all(models.values(), target.upper())):
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, every_pair(code))
        for ours, theirs in zip(prepared.run(every_pair(code)), expected, strict=True):
            # onnxruntime folds the scales together, which moves a value that is next to a tie.
            difference = np.abs(ours.astype(int) - theirs)
            assert ours.dtype == theirs.dtype and difference.max() <= 1 and difference.mean() < 0.002


def test_qlinear_zero_points_default_to_zero():
    without, zeros = (eltc.onnx.load(qlinear_model("int8", each)) for each in ((), (0, 0, 0)))
    assert_same(without.reference(**every_pair("int8")), zeros.reference(**every_pair("int8")))


def test_types_are_inferred_through_qlinear_operators():
    model = qlinear_model("int8")
    model.graph.node.append(helper.make_node("Abs", ["sum"], ["y"]))
    del model.graph.output[0]
    assert signatures(model, inputs="sum", outputs="y") == "int8[n,m]"


# The back end, the example and the docs


def test_devices_and_compatibility(vulkan):
    assert issubclass(Backend, onnx.backend.base.Backend)
    supported = [Backend.supports_device(each) for each in ("CPU", "VULKAN", "CUDA", "VULKAN:99")]
    assert supported == [True, True, False, False]
    assert Backend.is_compatible(affine()) and not Backend.is_compatible(network())
    with pytest.raises(eltc.TargetError, match='accepted: "CPU", "VULKAN"'):
        Backend.prepare(affine(), "CUDA")


def test_a_prepared_model_takes_inputs_in_three_ways():
    prepared, x = Backend.prepare(affine()), np.tile(X, (50, 1))
    for inputs in ([x], {"x": x}, x):
        assert_same(prepared.run(inputs)["y"], np.tile(AFFINE, (50, 1)))
    with pytest.raises(eltc.ArgumentError, match=r"got the inputs \['z'\]; accepted: \['x'\]"):
        prepared.run({"z": x})


def test_prepare_all_compiles_once_and_leaves_open_signatures_for_later(compilations):
    shapeless = parsed("g (float[] x) => (y) { y = Neg(x) }")
    prepared = Backend.prepare_all([affine(), shapeless, affine()])
    assert_same(prepared[2].run([X])[0], AFFINE)
    assert len(compilations) == 1
    assert_same(prepared[1].run([X])[0], -X)


@pytest.mark.exhaustive
def test_the_residual_example(tmp_path):
    command = [sys.executable, ROOT / "examples/onnx_residual.py", "--size", "24", "--folder", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert re.search(r"op by op .* ms  0 codes differ", run.stdout)
    assert list(eltc.load(tmp_path / "residual.vmfb")) == ["residual"]


def test_the_docs_list_exactly_the_operators():
    section = (ROOT / "docs/onnx.md").read_text().split("## Operators")[1].split("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == {name.split(".")[-1] for name in OPERATORS}


@pytest.mark.parametrize("stored", [True, False], ids=["initializer", "input"])
def test_a_negative_scale(stored):
    nodes = "(float[n] y, uint8[n] back) { y = DequantizeLinear(q, s)  back = QuantizeLinear(y, s) }"
    constants, passed = ({"s": np.float32(-0.5)}, []) if stored else ({}, [np.float32(-0.5)])
    kernel = eltc.onnx.load(parsed(f"f (uint8[n] q{', float s' * len(passed)}) => {nodes}", **constants))
    for function in (kernel, eltc.compile(kernel.export())["f"]):
        assert [x.tolist() for x in function(np.uint8([2, 255]), *passed)] == [[-1, -127.5], [2, 255]]


@pytest.mark.parametrize(("scale", "zero"), [(0.01, 3), ([0.01, 0.02, 0.3], [3, -4, 500])], ids=["tensor", "axis"])
def test_onnxruntimes_own_quantize_and_dequantize(scale, zero):
    text = """f (float[n,3] x) => (float[n,3] y) {
        q = com.microsoft.QuantizeLinear<axis=1>(x, s, z)  y = com.microsoft.DequantizeLinear<axis=1>(q, s, z)
    }"""
    model = parsed(text, opset=17, s=np.float32(scale), z=np.int16(zero))
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    assert_same(eltc.onnx.load(model)(X), expected)


def test_an_opset_that_onnx_does_not_know():
    with pytest.warns(eltc.SemanticsWarning, match="has opset 99, but is read as opset"):
        eltc.onnx.load(parsed("f (float[n] x) => (float[n] y) { y = Relu(x) }", opset=99))


def test_a_reversed_slice_that_starts_before_the_array():
    model = parsed(
        "g (int32[n] x) => (y) { y = Slice(x, start, end, axis, step) }",
        **{name: np.int64([n]) for name, n in {"start": -10, "end": -20, "axis": 0, "step": -1}.items()},
    )
    assert eltc.onnx.load(model)(np.int32([1, 2, 3, 4])).tolist() == [1]
