"""examples/smollm2.py, on the real model."""

import runpy

import pytest

from support.paths import ROOT

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.exhaustive


def test_the_model_writes_the_same_with_kernels():
    example = runpy.run_path(ROOT / "examples" / "smollm2.py")
    models, tokenizer = example["load"](example["download"](), "float32", compiled=False)
    found = example["race"](models, tokenizer.encode("The capital of France is").ids, 3)
    (ours, _), (theirs, _) = found["eltc"], found["PyTorch"]
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
    assert tokenizer.decode(ours.argmax(-1).tolist()).startswith(" Paris")
