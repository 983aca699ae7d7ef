"""The op table: one record for each op, and a file for each family. `define` has the ways to add one."""

from eltc.graph.op import OPS

# Importing a family enters its ops in the table.
from eltc.ops import (  # noqa: F401
    activations,
    arithmetic,
    comparison,
    elementary,
    formulas,
    layout,
    logic,
    nary,
    packing,
    quantization,
    smooth_activations,
    ternary,
    unary,
)

__all__ = ["OPS"]
