"""`eltc inspect model.onnx`, and building the regions that it lists."""

import json
import shlex

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import eltc
from eltc.cli import main
from support.onnx_models import parsed

NUMBERS = {"zero": [0], "one": [1], "two": [2], "heads": [2, 2], "width": [4]}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def listed(model):
    onnx.save(model, "m.onnx")
    return json.loads(cli("inspect m.onnx --json"))


def signature(model, inputs, outputs):
    return repr(eltc.onnx.load(model, inputs=inputs, outputs=outputs).export(name="f"))[len("<eltc export f(") : -2]


def transformer():
    """Positions are sliced by a length, and each layer's last Reshape takes its lengths from before the products."""
    layer = """
        s{0} = Shape(x{0})  outer{0} = Slice(s{0}, zero, two)
        q{0} = MatMul(x{0}, w)  cut{0} = Concat<axis=0>(outer{0}, heads)
        biased{0} = Add(q{0}, bias{0})  h{0} = Reshape(biased{0}, cut{0})
        a{0} = MatMul(h{0}, h{0})  whole{0} = Concat<axis=0>(outer{0}, width)
        r{0} = Reshape(a{0}, whole{0})  t{0} = Tanh(r{0})  x{1} = MatMul(t{0}, w)"""
    text = f"""g (float[batch,length,4] x) => (x2) {{
        s = Shape(x)  n = Gather(s, one)  p = Slice(positions, zero, n)  e = Add(x, p)  x0 = MatMul(e, w)
        {layer.format(0, 1)} {layer.format(1, 2)}
    }}"""
    random = np.random.default_rng(0)
    shapes = {"positions": (16, 4), "w": (4, 4), "bias0": 4, "bias1": 4}
    return parsed(text, 11, **NUMBERS, **{name: random.standard_normal(n, "f4") for name, n in shapes.items()})


def test_layers_that_differ_only_in_weights_are_listed_once():
    assert [region["same_as"] for region in listed(transformer())].count(None) == 3
    heading, *lines = cli("inspect m.onnx").splitlines()
    assert heading.endswith("in 5 regions of 3 kinds; --json lists every one")
    assert sorted(line[3:] for line in lines[1::3]) == [
        "Add, Reshape (and 1 more like it)",
        "Reshape, Tanh (and 1 more like it)",
        "Slice, Add",
    ]


def test_layers_with_other_lengths_or_options_are_listed_apart():
    text = """g (float[n,4] x) => (a, b, c, d, e) {
        a = Slice(x, zero, one)  b = Slice(x, zero, two)
        c = Elu<alpha=1.0>(x)  d = Elu<alpha=2.0>(x)  e = Elu<alpha=2.0>(x)
    }"""
    assert [region["same_as"] for region in listed(parsed(text, **NUMBERS))] == [None, None, None, None, 3]


def test_sizes_are_inferred_through_arithmetic_on_shapes():
    assert signature(transformer(), ["a1", "x1"], "t1") == "float32[batch,length,2,2], float32[batch,length,4]"


def test_a_call_takes_any_rank_where_onnx_infers_none():
    kernel = eltc.onnx.load(transformer(), inputs="r1", outputs="t1")
    assert kernel.reference(np.zeros(3, "f4")).tolist() == [0, 0, 0]


@pytest.mark.exhaustive
def test_every_region_builds_and_gives_onnxruntimes_values():
    model, values = transformer(), {"x": np.random.default_rng(1).standard_normal((3, 5, 4), "f4")}
    regions = listed(model)
    names = [name for node in model.graph.node for name in node.output if name != "x2"]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    values |= zip(names, onnxruntime.InferenceSession(model.SerializeToString()).run(names, values))
    for region in regions:
        cli(f"build m.onnx --inputs={','.join(region['inputs'])} --outputs={','.join(region['outputs'])} -o m.vmfb")
        result = eltc.load("m.vmfb")["m"](*(values[name] for name in region["inputs"]))
        np.testing.assert_allclose(result, values[region["outputs"][0]], atol=1e-6, strict=True)


def test_a_region_that_computes_with_its_sizes_can_be_swept():
    onnx.save(transformer(), "m.onnx")
    assert "1 exact" in cli("sweep m.onnx --inputs=q0,x0 --outputs=h0 -t cpu")


def test_a_node_whose_shape_depends_on_values_ends_a_region():
    text = """g (int64[n] x) => (y) {
        total = ReduceSum<keepdims=0>(x)  steps = Range(start, total, step)  y = Mul(steps, steps)
    }"""
    regions = listed(parsed(text, start=0, step=1))
    assert [(x["inputs"], x["outputs"], x["obstacle"]) for x in regions] == [
        (["x"], ["total"], None),
        (["steps"], ["y"], None),
    ]


def test_sizes_are_inferred_through_an_stft_of_a_real_signal():
    text = "g (float[1,n] x) => (y) { s = STFT(x, hop, window)  y = Abs(s) }"
    model = parsed(text, hop=5, window=np.ones(20, "f4"))
    assert signature(model, "s", "y") == "float32[1,size1,11,2]"


def test_arg_gives_a_signature_that_nothing_infers():
    model = parsed("g (float[n,m] x) => (y) { t = local.Unknown(x)  y = Add(t, x) }")
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "/t:0"
    onnx.save(model, "m.onnx")
    assert "This region cannot be exported: m: the type of _t_0 is unknown" in cli("inspect m.onnx")
    assert "add --arg" in cli("build m.onnx --inputs=/t:0,x", status=1)
    assert "accepted: the inputs ['/t:0', 'x']" in cli("build m.onnx --inputs=/t:0,x --arg t:float32[k]", status=1)
    cli("build m.onnx --inputs=/t:0,x --arg /t:0:float32[k,3]")
    assert eltc.load("m.cpu.vmfb")["m"](*np.ones((2, 1, 3), "f4")).tolist() == [[2, 2, 2]]
    kernel = eltc.onnx.load(model, inputs=["/t:0", "x"])
    assert repr(kernel.export(_t_0="float32[k,3]")) == "<eltc export g(float32[k,3], float32[k,3])>"
