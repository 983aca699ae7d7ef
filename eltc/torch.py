"""Kernels as PyTorch operators."""

from eltc.frontends.torch.wrapped import wrap

__all__ = ["wrap"]
