"""The pipeline from a graph to bytecode, for calls and exports alike; iree-compile; the disk cache."""
