"""Small ONNX models, written as text."""

import numpy as np
import onnx
from onnx import numpy_helper


def parsed(text, opset=21, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in initializers.items())
    return model
