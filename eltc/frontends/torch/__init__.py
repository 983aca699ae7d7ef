"""Kernels in PyTorch: eager calls, operators for torch.compile and torch.export, and derivatives."""
