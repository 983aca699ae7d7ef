"""Uses each of eltc's dependencies once, with none of the tests' own. `make lowest` runs it on the oldest."""

import pickle
import subprocess
import sys
import tempfile

import numpy as np
import onnx

import eltc

x = np.float32([[-2, -0.5, 0], [0.5, 1, 7]])
kernel = eltc.jit(lambda x: eltc.pack(eltc.quantize(x.astype("bfloat16") * 3, 0.5, 0, "int4")))
for _ in range(2):  # the second call is the launcher's
    np.testing.assert_array_equal(kernel(x), [[216, 0], [99, 7]])
np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel)).reference(x), kernel(x))

text = '<ir_version: 10, opset_import: ["": 21]> f (float[n,3] x) => (float[n,3] y) { y = Relu(x) }'
np.testing.assert_array_equal(eltc.onnx.load(onnx.parser.parse_model(text))(x), np.maximum(x, 0))

with tempfile.TemporaryDirectory() as folder:
    for command in (["targets"], ["build", "--ops", "abs", "-o", folder]):
        subprocess.run([sys.executable, "-m", "eltc", *command], check=True, stdout=subprocess.DEVNULL)
    np.testing.assert_array_equal(eltc.load(folder)["abs_float32"](x), abs(x))
print(f"eltc works with NumPy {np.__version__} and onnx {onnx.__version__}")
