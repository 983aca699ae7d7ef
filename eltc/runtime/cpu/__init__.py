"""Runs kernels on this machine's CPU."""
