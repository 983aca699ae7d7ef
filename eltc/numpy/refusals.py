"""What does not work inside a kernel, and the nearest thing that does."""

from __future__ import annotations

import difflib
from typing import NoReturn

from eltc.base.errors import TraceError
from eltc.graph.op import OPS
from eltc.graph.tracing import FUNCTIONS, METHODS
from eltc.numpy.registry import array_method

# The reason and the advice, for NumPy's names.
REFUSED = {
    "it is a matrix product; for a short axis, write (a * b).sum(-1), and otherwise compute it outside the kernel": (
        "matmul vecdot matvec vecmat dot vdot inner tensordot einsum cross"
    ),
    "it sorts; max, argmax and searchsorted work, and a sort belongs outside the kernel": (
        "sort argsort partition argpartition median percentile quantile unique"
    ),
    "it is a scan; sum and diff work, and a scan belongs outside the kernel": (
        "cumsum cumprod cumulative_sum cumulative_prod unwrap accumulate reduceat"
    ),
    "it is a convolution; for a few taps, add up slices, as in x[:-2] + x[1:-1] + x[2:]": "convolve correlate gradient",
    "the length of its result depends on the values; keep the shape with np.where(mask, x, 0)": (
        "nonzero flatnonzero argwhere compress extract place trim_zeros"
    ),
    "it scatters; assign to slices or under a mask, or count with (x[..., None] == np.arange(n)).sum(0)": (
        "at put put_along_axis bincount histogram"
    ),
    "a kernel has no values for Python while it is traced; return the array, and convert it outside": (
        "item tolist tobytes"
    ),
    "eltc has no dates and times; view them as int64": "isnat",
}


def refuse(shown: str, name: str) -> NoReturn:
    if (why := next((why for why, names in REFUSED.items() if name in names.split()), None)) is None:
        known = {*FUNCTIONS, *(op.name for op in OPS.values() if op.traits.public or op.family == "ufunc")}
        near = difflib.get_close_matches(name, sorted(known), n=3, cutoff=0.5)
        why = f"the nearest that do: {', '.join(near or ['np.where', 'arithmetic'])}; or compute it outside"
    raise TraceError(f"{shown} does not work inside a kernel: {why}")


METHODS["__refuse__"] = refuse
array_method("__matmul__")(lambda *_: refuse("@", "matmul"))
