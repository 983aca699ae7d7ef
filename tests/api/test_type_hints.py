"""What editors, mypy and help() show."""

import inspect
import pydoc
import re
import subprocess
import sys

import pytest

import eltc
from support.paths import ROOT

PROGRAM = """
import numpy as np
import eltc

@eltc.jit
def blend(a: np.ndarray, weight: float = 0.5) -> np.ndarray:
    return np.asarray(a * weight)

class Layer:
    @eltc.jit(fast=True)
    def scale(self, x: np.ndarray) -> np.ndarray:
        return x

x = np.ones(3)
kernels: list[eltc.Kernel] = [blend, eltc.add, eltc.sum, blend.with_options(fast=True)]
eltc.quantize(x, 0.1, 0, "int8", axis=0, out=x, target="cpu")
blend(x, weight=0.1).sum(), blend(x, out=x), blend.export("float32[n]"), Layer().scale(x), eltc.add_n(x, x, x)
eltc.quantise(1)  # wrong
eltc.quantize(x, 0.1, axsi=1)  # wrong
eltc.add(x)  # wrong
blend(x, wieght=0.1)  # wrong
blend.with_options(fast=True)(x, "half")  # wrong
Layer().scale()  # wrong
"""


@pytest.mark.exhaustive
def test_mypy_finds_exactly_the_mistakes():
    command = [sys.executable, "-m", "mypy", "--config-file=", "--strict", "--follow-imports=silent", "-c", PROGRAM]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"<string>:(\d+): error", output))) == wrong, output


def test_help_on_a_loaded_function_shows_its_signature():
    function = eltc.compile(eltc.jit(lambda x, k: x * k).export("float32[n,3]", "float", name="scale"))["scale"]
    assert "scale(x: float32[n,3], k: float) -> float32[n,3]" in pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert list(inspect.signature(function).parameters) == ["x", "k", "out"]
