"""NumPy's functions and an array's methods inside a kernel, written with the ops. Importing a file enters its own."""

from eltc.numpy import (  # noqa: F401
    bits,
    calculus,
    conversion,
    creation,
    elementwise,
    joining,
    padding,
    products,
    reducing,
    reshaping,
    statistics,
    subscripts,
    tables,
    tracer,
    triangles,
)
from eltc.numpy.registry import FUNCTIONS, METHODS

__all__ = ["FUNCTIONS", "METHODS"]
