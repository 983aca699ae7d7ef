"""Replaces float math on one or two 8-bit operands by a linear formula in 32-bit fixed point.

There are only 65,536 pairs of operands, so the formula is fitted to the reference's results on all of them, and is
used only if it gives every one. Nothing here looks at which arithmetic ops the graph has.
"""
