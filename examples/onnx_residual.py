"""Cuts the residual add out of a quantized network, builds it ahead of time, and compares with onnxruntime.

    python examples/onnx_residual.py [--size 112] [--target cpu] [--folder dist]

Needs `pip install '.[onnx,examples]'`.
"""

import argparse
import os
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

import eltc

CHANNELS = 32
THREADS = int(os.environ.setdefault("ELTC_NUM_THREADS", "1"))  # onnxruntime gets as many


def residual_network(random: np.random.Generator) -> onnx.ModelProto:
    """A stem and one residual block, with random weights, for images of any size."""
    weights = []

    def convolution(source: str, channels: int, result: str) -> onnx.NodeProto:
        values = random.normal(0, (2 / (9 * channels)) ** 0.5, (CHANNELS, channels, 3, 3))
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"{result}_weight"))
        return helper.make_node("Conv", [source, f"{result}_weight"], [result], result, pads=[1, 1, 1, 1])

    nodes = [
        convolution("image", 3, "stem"),
        helper.make_node("Relu", ["stem"], ["shortcut"], "stem_relu"),
        convolution("shortcut", CHANNELS, "hidden"),
        helper.make_node("Relu", ["hidden"], ["hidden_active"], "hidden_relu"),
        convolution("hidden_active", CHANNELS, "branch"),
        helper.make_node("Add", ["shortcut", "branch"], ["sum"], "residual_add"),
        helper.make_node("LeakyRelu", ["sum"], ["block"], "residual_activation", alpha=0.1),
        convolution("block", CHANNELS, "features"),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, "height", "width"])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", CHANNELS, None, None])
    graph = helper.make_graph(nodes, "residual_network", [image], [features], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray):
        self._feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def session(
    model: onnx.ModelProto, inputs: list[str], outputs: list[str], *, optimized: bool
) -> onnxruntime.InferenceSession:
    """onnxruntime on a part of a model. Unless it is optimized, it runs each operator as ONNX defines it."""
    part = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(inputs, outputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(part.SerializeToString(), options, ["CPUExecutionProvider"])


def milliseconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=5, repeat=10)) / 5 * 1000


def compare(folder: Path, size: int, target: str) -> None:
    random = np.random.default_rng(0)
    network, quantized, artifact = (folder / name for name in ("float.onnx", "int8.onnx", "residual.vmfb"))
    onnx.save(residual_network(random), network)
    quantization.quant_pre_process(network, network, skip_symbolic_shape=True)
    quantization.quantize_static(
        network,
        quantized,
        Calibration(random.normal(size=(8, 3, 32, 32)).astype(np.float32)),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
    )

    # From the codes of the two branches to the codes after the activation.
    inputs = ["shortcut_QuantizeLinear_Output", "branch_QuantizeLinear_Output"]
    outputs = ["block_QuantizeLinear_Output"]
    export = eltc.onnx.load(quantized, inputs=inputs, outputs=outputs).export(name="residual")
    eltc.compile(export, target=target).save(artifact)
    residual = eltc.load(artifact)["residual"]
    print(residual)

    model = onnx.load(quantized)
    image = random.normal(size=(1, 3, size, size)).astype(np.float32)
    codes = session(model, ["image"], inputs, optimized=True).run(None, {"image": image})
    feeds, result = dict(zip(inputs, codes)), residual(*codes)
    print(f"{result.size} elements, {THREADS} thread(s)")
    print(f"{'eltc, ' + target:<26}{milliseconds(lambda: residual(*codes)):8.3f} ms")
    # Optimized, onnxruntime folds the scales into one formula, which rounds a few sums the other way.
    for label, optimized, allowed in (("op by op", False, 0), ("optimized", True, 2)):
        peer = session(model, inputs, outputs, optimized=optimized)
        difference = np.abs(peer.run(None, feeds)[0].astype(np.int16) - result)
        time = milliseconds(lambda peer=peer: peer.run(None, feeds))
        print(f"{'onnxruntime, ' + label:<26}{time:8.3f} ms  {np.count_nonzero(difference)} codes differ")
        if difference.max() > allowed:
            raise SystemExit(f"a code differs by {difference.max()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=112, help="the image's height and width")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--folder", type=Path, help="where to keep the models and the .vmfb")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        compare(folder, arguments.size, arguments.target)


if __name__ == "__main__":
    main()
