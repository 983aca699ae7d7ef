"""The public ops: a kernel for each record of the op table, of which ops.pyi tells editors and type checkers."""

import inspect

from eltc.api.kernel import Kernel
from eltc.ops import OPS

# Parameters that choose the code, so that they are never run-time values.
_STATIC = frozenset(
    {"approximate", "axes", "axis", "block_size", "container", "count", "destination", "dtype"}
    | {"key", "precision", "reciprocal", "saturate", "source"}
    | {"keepdims", "qmax", "qmin", "rounding", "symmetric"}
    | {"antialias", "method", "size"}
)


def _kernel(name: str) -> Kernel:
    function = OPS[name].function
    kernel = Kernel(function, static=_STATIC.intersection(inspect.signature(function).parameters))
    kernel.__module__ = "eltc"  # where pickle looks it up
    return kernel


globals().update({name: _kernel(name) for name, op in OPS.items() if op.traits.public})
globals().update(clamp=globals()["clip"], mod=globals()["remainder"])
