"""Products that sum over a short, fixed axis, such as a colour matrix's. They have eltc's order of summation."""

from __future__ import annotations

import functools
import operator
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from eltc.base import dtypes, limits
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.tracing import Tracer, as_tracer, shape_of, state
from eltc.numpy.joining import stack
from eltc.numpy.memory import in_order
from eltc.numpy.registry import filling_out, is_sequence, numpy_function, register
from eltc.numpy.reshaping import moveaxis, transpose
from eltc.ops import arithmetic, layout, reductions
from eltc.ops.indexing import index
from eltc.ops.layout import normalize_axes, normalize_axis
from eltc.ops.rules import promote

Labels = Sequence[Hashable]  # one for each axis. An int is an axis that broadcasts, counted from the end


def _contracted(operands: Sequence[Any], labels: Sequence[Labels], kept: Labels, dtype: Any = None) -> Any:
    """The product of the operands, summed over the axes whose labels are not kept."""
    arrays = [as_tracer(x) for x in operands]
    summed = [label for label in dict.fromkeys(each for own in labels for each in own) if label not in kept]
    _check_summed(arrays, labels, summed)
    result = promote([x.dtype for x in arrays], {} if dtype is None else {"dtype": dtype})
    working, order = dtypes.F32 if result in dtypes.HALVES else result, [*kept, *summed]
    factors = []
    for x, own in zip(arrays, labels):
        axes = sorted(range(x.ndim), key=lambda axis, own=own: order.index(own[axis]))  # type: ignore[misc]
        x = x.astype(result).astype(working) if x.dtype != working or x.node.weak else x
        x = x if axes == sorted(axes) else layout.transpose(x, axes)
        factors.append(index(x, tuple(slice(None) if label in own else None for label in order)))
    total = reductions.sum(functools.reduce(operator.mul, factors), range(len(kept), len(order)), working)
    total = total if working == result else total.astype(result)
    total.cell.order = "C"
    return total


def _check_summed(arrays: Sequence[Tracer], labels: Sequence[Labels], summed: Labels) -> None:
    for label in summed:
        lengths = {shape_of(x)[own.index(label)] for x, own in zip(arrays, labels) if label in own}
        if len(lengths - {1} if state.label == "einsum" else lengths) > 1:
            shapes = " and ".join(str(shape_of(x)) for x in arrays)
            raise ShapeError(f"{state.label}: shapes {shapes} are not aligned: the summed axes differ in length")
        is_short = all(isinstance(n, int) and n <= limits.MAX_SUMMED_LENGTH for n in lengths)
        if not is_short and len(arrays) > 1:
            raise TraceError(
                f"{state.label}: a matrix product works inside a kernel where the summed axis is fixed and up to "
                f"{limits.MAX_SUMMED_LENGTH} long, but it is {max(lengths, key=str)}; for vectors write "
                "(a * b).sum(-1), and otherwise compute it outside the kernel"
            )


def _batched(operands: Sequence[Any], cores: Sequence[str], kept: str, dtype: Any) -> Any:
    """The last axes of each operand have the labels in `cores`, and the others broadcast."""
    arrays = [as_tracer(x) for x in operands]
    leading = [x.ndim - len(core) for x, core in zip(arrays, cores)]
    if min(leading) < 0:
        raise ShapeError(f"{state.label}: an operand does not have enough dimensions")
    labels = [[*range(-count, 0), *core] for count, core in zip(leading, cores)]
    return _contracted(arrays, labels, [*range(-max(leading), 0), *kept], dtype)


@filling_out("linalg.matmul")
def matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    row, column = "i" * (as_tracer(x1).ndim > 1), "j" * (as_tracer(x2).ndim > 1)
    return _batched([x1, x2], [f"{row}k", f"k{column}"], row + column, dtype)


@filling_out()
def matvec(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    return _batched([x1, x2], ["ik", "k"], "i", dtype)


@filling_out()
def vecmat(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
    return _batched([x1, x2], ["k", "kj"], "j", dtype)


@filling_out("linalg.vecdot")
def vecdot(x1: Any, x2: Any, out: Any = None, *, axis: int = -1, dtype: Any = None) -> Any:
    return _batched([moveaxis(as_tracer(x), axis, -1) for x in (x1, x2)], "kk", "", dtype)


@numpy_function
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return in_order(_summed_over(a, b, axes), "C", copy=True)  # it is never a scalar


def _summed_over(a: Tracer, b: Any, axes: Any) -> Any:
    b = as_tracer(b)
    ours, theirs = axes if is_sequence(axes) else (range(-axes, 0), range(axes))
    ours, theirs = normalize_axes("tensordot", ours, a.ndim), normalize_axes("tensordot", theirs, b.ndim)
    if len(ours) != len(theirs):
        raise ShapeError("tensordot: shape-mismatch for sum")
    first = [("a", axis) for axis in range(a.ndim)]
    second = [("a", ours[theirs.index(axis)]) if axis in theirs else ("b", axis) for axis in range(b.ndim)]
    return _contracted([a, b], [first, second], [each for each, n in Counter(first + second).items() if n == 1])


@filling_out(method=True)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    b = as_tracer(b)
    return _summed_over(a, b, (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else 0)


@numpy_function
def inner(a: Any, b: Any) -> Any:
    return _summed_over(a, b, (-1, -1) if a.ndim and as_tracer(b).ndim else 0)


register(lambda a, b: _summed_over(a.ravel(), as_tracer(b).ravel(), 1), "vdot")


@filling_out()
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return arithmetic.multiply(a.ravel()[:, None], as_tracer(b).ravel()[None, :])


@numpy_function
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = (moveaxis(x, own, -1) for x, own in ((a, axisa), (as_tracer(b), axisb)))
    if (u.shape[-1], v.shape[-1]) != (3, 3):
        raise TraceError("np.cross: inside a kernel its vectors have 3 elements; for 2, write u[0]*v[1] - u[1]*v[0]")
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, normalize_axis("cross", axisc, parts[0].ndim + 1))


def _labels(term: str, ndim: int | None, broadcast: int = 0) -> list[Hashable]:
    """Those of one of einsum's terms. For the result, `ndim` is None, and `...` stands for `broadcast` axes."""
    before, dots, after = term.partition("...")
    count = 0 if not dots else broadcast if ndim is None else ndim - len(before + after)
    labels: list[Hashable] = [*before, *range(-count, 0), *after]
    if set(before + after) - set(string.ascii_letters) or count < 0 or ndim not in (None, len(labels)):
        raise ArgumentError(f"einsum: the subscripts {term!r} do not fit their operand")
    if len(set(labels)) < len(labels):
        raise TraceError(f"np.einsum: inside a kernel {term!r} may not repeat a letter; use np.diagonal first")
    return labels


@filling_out()
def einsum(subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise TraceError('np.einsum: inside a kernel it takes its subscripts as a string, such as "ij,...j->...i"')
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    arrays = [as_tracer(x) for x in operands]
    if len(terms := given.split(",")) != len(arrays):
        raise ArgumentError(f"einsum: there are {len(terms)} terms for {len(arrays)} operands")
    labels = [_labels(term, x.ndim) for term, x in zip(terms, arrays)]
    counts = Counter(label for own in labels for label in own)
    if not arrow:
        wanted = "..." + "".join(sorted(each for each, n in counts.items() if n == 1 and isinstance(each, str)))
    kept = _labels(wanted, None, sum(isinstance(label, int) for label in counts))
    if set(kept) - set(counts) or any(isinstance(label, int) and label not in kept for label in counts):
        raise ArgumentError(f"einsum: the result's subscripts {wanted!r} do not fit those of the operands")
    if len(arrays) == 1 and len(kept) == len(counts) and out is None:  # NumPy gives a view, whatever the dtype
        return transpose(arrays[0], [*map(labels[0].index, kept)])
    total = _contracted(arrays, labels, kept, dtype)
    total.cell.order = "K"
    return total
