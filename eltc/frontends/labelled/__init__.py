"""Kernels on xarray's and pandas' arrays. The function gets tracers that know their labels."""
