"""Packing of small integers into words: the first element in the lowest bits, a row padded with zeros."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import U32, U64, Array, DType, OperandType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.base.symbolic import Shape
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources, replaced
from eltc.graph.op import Rule, Typing
from eltc.graph.tracing import apply, as_tracer
from eltc.ops.define import operation
from eltc.ops.layout import normalize_axis
from eltc.ops.quantization import FAMILY, checked_type
from eltc.scalar.casts import cast
from eltc.scalar.values import Value, bitcast, convert, select

_PACKABLE = (*dtypes.SUB_BYTE, dtypes.E2M1, dtypes.I8, dtypes.U8)
_CONTAINERS = (dtypes.U8, dtypes.I8, dtypes.U16, dtypes.I16, U32, dtypes.I32)


def _per_word(op: str, code: DType, container: DType) -> int:
    checked_type(op, "the code type", code, _PACKABLE)
    checked_type(op, "the container", container, _CONTAINERS)
    if dtypes.bit_width(container) == dtypes.bit_width(code):
        raise DTypeError(f"{op}: a {container} holds only one {code}; use a wider container or a narrower code")
    return dtypes.bit_width(container) // dtypes.bit_width(code)


class _Packing(Geometry):
    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (shape,), axis = shapes, attrs["axis"]
        return replaced(shape, axis, symbolic.ceildiv(shape[axis], attrs["per_word"]))

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        axis, per_word = attrs["axis"], attrs["per_word"]
        length, first = shapes[0][axis], index[axis] * per_word
        if length % per_word == 0:
            return Sources([(0, replaced(index, axis, first + lane)) for lane in range(per_word)])
        # Lanes past the end of a row read its last element, and are masked by the count that is left.
        lanes = [first, *(symbolic.minimum(first + lane, length - 1) for lane in range(1, per_word))]
        return Sources([(0, replaced(index, axis, lane)) for lane in lanes], [length - first])


def _pack_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    return Typing((checked_type("pack", "q", types[0], _PACKABLE),), dtypes.canonical(attrs["container"]))


def _lower_pack(*operands: Value, axis: int, container: str, per_word: int) -> Value:
    codes, left = operands[:per_word], operands[per_word:]
    width = dtypes.bit_width(codes[0].dtype)
    word = dtypes.unsigned_like(dtypes.canonical(container))
    fields = [convert(bitcast(q, dtypes.U8) & (1 << width) - 1, word) << width * i for i, q in enumerate(codes)]
    if left:
        fields = [select(left[0] > lane, field, 0) for lane, field in enumerate(fields)]
    return reduce(lambda a, b: a | b, fields)


def _pack(q: Array, axis: int, container: str, per_word: int) -> Any:
    width = dtypes.bit_width(q.dtype)
    rows = np.moveaxis(q.view(np.uint8).astype(np.int64) % 2**width, axis, -1)
    rows = np.pad(rows, [(0, 0)] * (q.ndim - 1) + [(0, -rows.shape[-1] % per_word)])
    groups = rows.reshape(*rows.shape[:-1], rows.shape[-1] // per_word, per_word)
    return np.moveaxis(groups @ 2 ** (width * np.arange(per_word)), -1, axis)


@operation(FAMILY, Rule(_PACKABLE, _pack_rule), lower=_lower_pack, reference=_pack, geometry=_Packing())
def pack(q: Any, *, axis: int = -1, container: Any = "uint8") -> Any:
    """Packs codes along `axis`, the first in the lowest bits of a word. A row is padded with zeros."""
    q, word = as_tracer(q), dtypes.canonical(container, "pack, container")
    per_word = _per_word("pack", q.dtype, word)
    return apply("pack", q, axis=normalize_axis("pack", axis, q.ndim), container=word.name, per_word=per_word)


class _Unpacking(Geometry):
    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (shape,), axis = shapes, attrs["axis"]
        held = shape[axis] * attrs["per_word"]
        count = attrs.get("count", held)
        check.at_most(count, held, f"count={count} is more than the words hold")
        return replaced(shape, axis, count)

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        axis, per_word = attrs["axis"], attrs["per_word"]
        return Sources([(0, replaced(index, axis, index[axis] // per_word))], [index[axis] % per_word])


def _unpack_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    return Typing((checked_type("unpack", "packed", types[0], _CONTAINERS),), dtypes.canonical(attrs["dtype"]))


def _lower_unpack(word: Value, lane: Value, dtype: str, **_: Any) -> Value:
    code = dtypes.canonical(dtype)
    field = convert(word, U32) >> convert(lane, U32) * dtypes.bit_width(code)
    return bitcast(cast(field, dtypes.U4), code) if code == dtypes.E2M1 else cast(field, code)


def _unpack(packed: Array, dtype: str, axis: int, per_word: int, count: int | None = None) -> Any:
    width = dtypes.bit_width(dtypes.canonical(dtype))
    words = np.moveaxis(packed.astype(U64), axis, -1)
    fields = words[..., None] // 2 ** (width * np.arange(per_word, dtype=U64)) % 2**width
    rows = fields.reshape(*words.shape[:-1], words.shape[-1] * per_word)[..., :count]
    return np.moveaxis(rows.astype(np.uint8), -1, axis).view(dtypes.canonical(dtype))


@operation(FAMILY, Rule(_CONTAINERS, _unpack_rule), lower=_lower_unpack, reference=_unpack, geometry=_Unpacking())
def unpack(packed: Any, dtype: Any, *, axis: int = -1, count: int | None = None) -> Any:
    """The codes of type `dtype` that `pack` stored along `axis`. `count` leaves a row's padding out."""
    packed, code = as_tracer(packed), dtypes.canonical(dtype, "unpack, dtype")
    if count is not None and (not isinstance(count, int | np.integer) or count < 0):
        raise ArgumentError(f"unpack: count is {count!r}; accepted: an int that is not negative")
    return apply(
        "unpack",
        packed,
        dtype=code,
        axis=normalize_axis("unpack", axis, packed.ndim),
        count=None if count is None else int(count),
        per_word=_per_word("unpack", code, packed.dtype),
    )
