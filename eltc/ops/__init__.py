"""The op table: one record for each op, and a file for each family. `define` has the ways to add one."""

from eltc.graph.op import OPS

# Importing a family enters its ops in the table.
from eltc.ops import (  # noqa: F401
    activations,
    arithmetic,
    comparison,
    dynamic_lengths,
    dynamic_quantization,
    elementary,
    filtering,
    formulas,
    gathering,
    indexing,
    joins,
    layout,
    logic,
    nary,
    packing,
    quantization,
    reductions,
    resizing,
    shapes,
    smooth_activations,
    special,
    summation,
    ternary,
    ufuncs,
    unary,
)

__all__ = ["OPS"]
