"""The op x dtype matrix: how each op in eltc's table is called, and which calls share a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import eltc
from eltc.base import dtypes
from eltc.graph.op import Op
from eltc.ops import OPS

INDEX = "index.json"
DTYPES = [dtype.name for dtype in OPS["astype"].rule.accepts]
OPERANDS = 5


class Operands(NamedTuple):
    """Of one type. a and b span its range; x, y and z are not so small that a product of them underflows."""

    a: Any
    b: Any
    x: Any
    y: Any
    z: Any


class Cell(NamedTuple):
    op: Op
    compute: Callable[[Operands], Any]


def _variants(op: Op) -> Iterator[tuple[str, Callable[[Operands], Any]]]:
    f = op.function
    required = [p for p in inspect.signature(f).parameters.values() if p.default is p.empty]
    match op.name:
        case "transpose":
            yield "", lambda v: f(v.a[None])[:, 0]
        case "relayout":
            yield "", lambda v: f(v.a[:, None], "NC", "CN")[0]
        case "index":
            yield "", lambda v: v.a[::-1]
        case "astype":
            for dtype in DTYPES:
                yield dtype, lambda v, dtype=dtype: f(v.a, dtype)
        case "quantize":
            for code in OPS["dequantize"].rule.accepts:
                yield code.name, lambda v, code=code: f(v.x, 0.3, int(code not in dtypes.FLOAT8), code)
            yield "reciprocal", lambda v: f(v.x, 0.3, 1, reciprocal=True)
        case "dequantize":
            for dtype in ("float32", "float16"):
                yield dtype, lambda v, dtype=dtype: f(v.a, 0.3, 1, dtype)
        case "pack":
            for container in ("uint8", "uint32"):
                yield container, lambda v, container=container: f(v.a, container=container)
        case "unpack":
            for name in ("int2", "uint2", "int4", "uint4", "int8"):
                yield name, lambda v, name=name: f(v.a, name)
        case "gelu":
            for form in ("none", "tanh"):
                yield form, lambda v, form=form: f(v.a, form)
        case _ if op.name == "clip" or len(required) == 3 or op.name.endswith("_n"):
            yield "", lambda v: f(v.x, v.y, v.z)
        case _:
            yield "", lambda v: f(*v[: len(required)])


@functools.cache
def cells() -> dict[str, Cell]:
    """By names such as "add" and "astype/int8". A cell raises DTypeError on a type that it does not take."""
    return {
        f"{op.name}/{variant}".rstrip("/"): Cell(op, compute)
        for op in OPS.values()
        for variant, compute in _variants(op)
    }


def kernel(names: Sequence[str]) -> eltc.Kernel:
    """One result for each of these cells."""
    return eltc.jit(lambda *operands: tuple(cells()[name].compute(Operands(*operands)) for name in names))
