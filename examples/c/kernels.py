"""The kernels of the C example. `eltc build kernels.py --emit c` makes a library of them."""

import eltc
from eltc import Quant


@eltc.jit
def preprocess(image, mean, std):
    x = (eltc.resize(image, (224, 224)).astype("float32") / 255 - mean) / std
    return eltc.relayout(eltc.quantize(x, 0.0187, -14, "int8"), "HWC", "CHW")


residual_add = eltc.quantized(
    eltc.add, [Quant(0.021, 120, "uint8"), Quant(0.034, 131, "uint8")], Quant(0.045, 0, "uint8"), activation=eltc.relu
)

exports = [
    preprocess.export("uint8[h,w,3]", "float32[3]", "float32[3]"),
    residual_add.export("uint8[n]", "uint8[n]", name="residual_add"),
]
