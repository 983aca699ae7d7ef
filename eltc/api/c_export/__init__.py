"""Exports as a C library: a header, a C file that launches the kernels, and an object file for each target."""
