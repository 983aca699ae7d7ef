"""Kernels as PyTorch operators."""

from eltc.frontends.torch import wrap

__all__ = ["wrap"]
