"""The entries of the operator table that choose each element by its position."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.api import ops
from eltc.base import dtypes, limits
from eltc.base.errors import ShapeError
from eltc.frontends.onnx.shape_arithmetic import Known
from eltc.graph import tracing
from eltc.graph.lengths import as_size
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops import shapes
from eltc.ops.dynamic_lengths import require_zero
from eltc.ops.indexing import along
from eltc.ops.layout import normalize_axis

_NEGATIVE_CLASSES_FROM = 11  # the opset from which a OneHot's index may count from the end


def trilu(x: Tracer, k: Tracer | None = None, *, upper: int) -> Any:
    if x.ndim < 2:
        raise ShapeError(f"{tracing.state.label}: its input has rank {x.ndim}; accepted: 2 or more")
    row, column = (shapes.position(x, [axis], dtypes.I32) for axis in (x.ndim - 2, x.ndim - 1))
    edge = 0 if k is None else ops.clip(k.reshape(()), -limits.MAX_POSITION, limits.MAX_POSITION).astype(dtypes.I32)
    return ops.where(column - row >= edge if upper else column - row <= edge, x, np.zeros((), x.dtype))


def one_hot(indices: Tracer, depth: Known, values: Tracer, *, axis: int, opset: int) -> Any:
    if len(depth) != 1 or values.ndim != 1 or (isinstance(depth[0], float) and not np.isfinite(depth[0])):
        raise ShapeError(f"{tracing.state.label}: it takes one finite depth, and a vector of two values")
    values = require_zero(values, shape_of(values)[0] - 2, "it takes two values")
    axis = normalize_axis(str(tracing.state.label), axis, indices.ndim + 1)
    length = as_size(int(depth[0]) if isinstance(depth[0], float) else depth[0])
    classes = shapes.broadcast(np.zeros((), bool), [length, *[1] * (indices.ndim - axis)])
    place = shapes.position(classes, [0], dtypes.I32)
    chosen = (indices.astype(dtypes.I64) if dtypes.is_float(indices.dtype) else indices)[*along(axis, None), ...]
    is_hot = chosen == place
    if opset >= _NEGATIVE_CLASSES_FROM and chosen.dtype not in dtypes.UNSIGNED:
        is_hot = is_hot | (chosen == place - shapes.count(classes, [0], dtypes.I32))
    return ops.where(is_hot, values[1], values[0])
