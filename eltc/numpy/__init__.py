"""NumPy's functions and an array's methods inside a kernel, written with the ops. Importing a file enters its own."""

from eltc.numpy import creation, elementwise, joining, reducing, reshaping, subscripts, tables  # noqa: F401
