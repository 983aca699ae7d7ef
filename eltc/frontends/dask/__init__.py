"""Kernels on Dask arrays: the operands are cut into chunks that line up, and a task runs the kernel on each."""
