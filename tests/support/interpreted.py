"""Runs the kernels of the PyTorch front end on the reference, so that many graphs cost no compile."""

import pytest


@pytest.fixture
def interpreted(monkeypatch):
    import torch

    from eltc.frontends.torch import tensors

    def run(kernel, /, *args, **kwargs):
        def operand(x):
            return tensors.as_array(x, "a test") if isinstance(x, torch.Tensor) else x

        results = kernel.reference(*map(operand, args), **{name: operand(x) for name, x in kwargs.items()})
        return tensors._as_tensors(results)

    monkeypatch.setattr(tensors, "run", run)
    monkeypatch.setattr("eltc.frontends.torch.wrapped.call_directly", lambda *args: NotImplemented)
