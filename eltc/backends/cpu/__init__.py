"""The back end for CPUs, through IREE's llvm-cpu."""
