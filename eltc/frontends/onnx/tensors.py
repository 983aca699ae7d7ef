"""ONNX's element types, declared shapes and stored tensors, in eltc's terms."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper, numpy_helper

from eltc.base import dtypes
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, DTypeError

# An older onnx lacks some of eltc's types, such as int2.
_KNOWN = {helper.tensor_dtype_to_np_dtype(code): code for code in helper.get_all_tensor_dtypes()}
_CODES: dict[int, DType] = {_KNOWN[dtype]: dtype for dtype in dtypes.ALL if dtype in _KNOWN}
_NAMES: dict[int, str] = {code: name.lower() for name, code in TensorProto.DataType.items()}
# The spelling in operator schemas, such as "tensor(float)".
SCHEMA_TYPES = {f"tensor({_NAMES[code]})": dtype for code, dtype in _CODES.items()}


class Declared(NamedTuple):
    """What a model says about a tensor. None is unknown, and a string is a symbolic dimension."""

    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None

    def __str__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        return f"{'any type' if self.dtype is None else self.dtype}[{','.join(sizes)}]"


def element_type(code: int, where: str) -> DType:
    if code not in _CODES:
        raise DTypeError(f"{where}: its ONNX type is {_NAMES.get(code, code)}; accepted: {dtypes.names(dtypes.ALL)}")
    return _CODES[code]


def declared(proto: onnx.TypeProto, where: str) -> Declared:
    if (kind := proto.WhichOneof("value")) not in ("tensor_type", None):
        raise DTypeError(f"{where}: its ONNX type is {kind.removesuffix('_type')}; accepted: a tensor")
    tensor = proto.tensor_type
    shape = tuple(
        # Some exporters write -1 for a dimension that they do not know.
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param) or None
        for dim in tensor.shape.dim
    )
    return Declared(
        element_type(tensor.elem_type, where) if tensor.elem_type else None,
        shape if tensor.HasField("shape") else None,
    )


def array(tensor: TensorProto, folder: Path | None, where: str) -> Array:
    """The values of `tensor`. `folder` is where the model's external data is."""
    element_type(tensor.data_type, where)
    external = tensor.data_location == TensorProto.EXTERNAL
    if external and folder is None:
        raise ArgumentError(f"{where}: its data is in another file; pass the model's path, not the model")
    try:
        if not external:
            onnx.checker.check_tensor(tensor)
        return numpy_helper.to_array(tensor, str(folder))
    except (onnx.checker.ValidationError, OSError, RuntimeError, TypeError, ValueError) as error:
        what = "cannot read its external data" if external else "its data is damaged"
        raise ArgumentError(f"{where}: {what}: {error}") from None
