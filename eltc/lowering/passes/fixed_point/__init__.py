"""Replaces float math on one or two 8-bit operands by a formula in 32-bit fixed point: a linear one, or a product.

There are only 65,536 pairs of operands, so the formula is fitted to the reference's results on all of them, and proved
on every one. The floats' own rounding can push a few pairs across a threshold, where no formula follows. The code
recognizes all totals that near a threshold, and runs the floats for a vector that has one.
"""
