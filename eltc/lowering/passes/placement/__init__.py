"""Decides which values are stored, and which are inlined in the nests that read them.

`uses.py` counts where and how often a value would be computed, `reshaped.py` which of its reads would be gathers,
`costs.py` weighs that against storing it, and `choices.py` is the pass. The back end's grouping then keeps a stored
value in a block of rows wherever it can.
"""

from eltc.lowering.passes.placement.choices import place

__all__ = ["place"]
