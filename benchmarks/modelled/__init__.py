"""Cycles on cores that need not be here: llvm-mca's model of the instructions that a C library executes under qemu.

It models neither caches nor branch prediction. XNNPACK's cycles are stated numbers, which the same method gave.
"""
