"""NumPy's functions and an array's methods inside a kernel, written with the ops. Importing a file enters its own."""

from eltc.ops.numpy_api import creation, elementwise, joining, reducing, reshaping, subscripts, tables  # noqa: F401
