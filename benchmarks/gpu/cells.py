"""What the check runs: the exports of `eltc build --ops`, and more of those whose options change their code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import eltc
from eltc.base import dtypes
from eltc.cli import op_exports
from eltc.cli.op_table import public_ops

INDEX = "index.json"
OPS = public_ops()
DTYPES = [dtype.name for dtype in dtypes.ALL]
_OTHER_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "astype": [{"dtype": name} for name in DTYPES],
    "quantize": [{"reciprocal": True}, *({"dtype": code.name} for code in OPS["dequantize"].rule.accepts)],
    "dequantize": [{"dtype": "float16"}],
    "pack": [{"container": "uint32"}],
    "unpack": [{"dtype": name} for name in ("int2", "uint2", "int4", "uint4", "int8")],
    "gelu": [{"approximate": "tanh"}],
}


def exports(op: str, dtype: str) -> Iterator[eltc.Export]:
    """The op's cells for one type, named as in astype and astype_int8. There are none if it refuses the type."""
    if dtypes.canonical(dtype) not in OPS[op].rule.accepts:
        return
    signatures, usual = op_exports.arguments(OPS[op], dtypes.canonical(dtype))
    signatures = [each.replace("...", "n") for each in signatures]
    yield getattr(eltc, op).export(*signatures, name=op, **usual)
    for other in _OTHER_OPTIONS.get(op, []):
        options, name = usual | other, "_".join([op, *(k if v is True else v for k, v in other.items())])
        # The usual zero point is an int8, which other codes need not hold.
        operands = signatures[:2] if op == "quantize" and "dtype" in other else signatures
        if options != usual:
            try:
                yield getattr(eltc, op).export(*operands, name=name, **options)
            except eltc.DTypeError:  # such as a container that is narrower than a code
                continue
