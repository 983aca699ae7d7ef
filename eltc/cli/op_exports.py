"""The exports of `--ops`: one for each op and type, named as in add_float32."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import click

from eltc.api import ops as kernels
from eltc.api.exports import Export
from eltc.api.kernel import Kernel
from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.cli.op_table import public_ops
from eltc.cli.output import note
from eltc.graph.op import Op

_NARY_INPUTS = 3


def arguments(op: Op, dtype: DType) -> tuple[list[str], dict[str, Any]]:
    """The signatures and the options of an op's export."""
    array, matrix = f"{dtype}[...]", f"{dtype}[m,n]"
    special: dict[str, tuple[list[str], dict[str, Any]]] = {
        "where": (["bool[...]", array, array], {}),
        "clip": ([array] * 3, {}),
        "astype": ([array], {"dtype": "float32"}),
        # Not "float" and "int", which are 64-bit types that mobile GPUs lack.
        "quantize": ([array, "float32[]", "int8[]"], {}),
        "dequantize": ([array, "float32[]", f"{dtype}[]"], {}),
        "dynamic_quantize": ([matrix], {"axis": 0}),
        "transpose": ([matrix], {}),
        "relayout": ([f"{dtype}[n,h,w,c]"], {"source": "NHWC", "destination": "NCHW"}),
        "resize": ([f"{dtype}[h,w,3]"], {"size": (224, 224)}),
        "pack": ([matrix], {"container": "uint8" if dtypes.bit_width(dtype) < 8 else "uint32"}),
        "unpack": ([matrix], {"dtype": "int4" if dtypes.is_signed(dtype) else "uint4"}),
    }
    if op.family == "reduction":
        return [matrix], {"axis": -1}
    parameters = inspect.signature(op.function).parameters.values()
    count = sum(_NARY_INPUTS if p.kind is p.VAR_POSITIONAL else p.default is p.empty for p in parameters)
    return special.get(op.name, ([array] * count, {}))


def _named(name: str) -> Op:
    kernel = getattr(kernels, name, None)
    if not isinstance(kernel, Kernel):
        raise click.ClickException(f"--ops: there is no op {name!r}; `eltc ops` lists them")
    return public_ops()[kernel.__name__]


def exports(names: Sequence[str], type_names: Sequence[str]) -> list[Export]:
    """Pairs that an op does not accept are left out, but an op that is named must accept one of the types."""
    types = dtypes.ALL if "all" in type_names else [dtypes.canonical(name, "--dtype") for name in type_names]
    every = "all" in names
    ops = public_ops() if every else {name: _named(name) for name in names}
    found, refused = [], []
    for name, op in ops.items():
        if not every and not set(types) & set(op.rule.accepts):
            raise click.ClickException(
                f"{name}: --dtype is {dtypes.names(types)}; accepted: {dtypes.names(op.rule.accepts)}"
            )
        for dtype in dict.fromkeys(types):
            if dtype in op.rule.accepts:
                signatures, options = arguments(op, dtype)
                found.append(getattr(kernels, name).export(*signatures, name=f"{name}_{dtype}", **options))
            else:
                refused.append(f"{name}_{dtype}")
    if refused and not every and "all" not in type_names:
        note(f"Left out, since the op does not accept the type: {', '.join(refused)}")
    return found
