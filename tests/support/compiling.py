"""Runs iree-compile directly, for tests that need what eltc does not keep."""

import subprocess

from eltc.compiler import iree


def run_iree_compile(mlir, target, *extra_flags):
    """The bytecode as IREE writes it, with no manifest."""
    command = [iree.executable(), "-", *iree.flags(target.backend), *extra_flags]
    return subprocess.run(command, input=mlir.encode(), capture_output=True, check=True).stdout
