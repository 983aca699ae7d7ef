"""A table of constants is filled when it is compiled, if that gives the kernel's own bits."""

import numpy as np
import pytest

import eltc
from support.arrays import assert_same, every_value

CODES = np.resize(every_value("int8"), 5000)


def _activation(q, scale=0.05):
    return eltc.sigmoid(eltc.dequantize(q, scale, 3))


@pytest.mark.parametrize(
    ("function", "is_known"),
    [
        (lambda q, scale=0.05: eltc.quantize(_activation(q, scale), 1 / 256, -128), True),
        (lambda q, scale=0.05: (_activation(q, scale) * 2**24).astype("i4").astype("u1"), False),  # its last bits show
        (lambda q, scale=0.05: eltc.quantize(np.exp(_activation(q, scale)), 0.03, 0), False),  # two errors add up
    ],
)
def test_only_entries_that_no_error_moves_are_known(function, is_known):
    constant, given = eltc.jit(lambda q: function(q)), eltc.jit(function)
    assert "a table" in (text := constant.explain(CODES, target="x86-64-v3"))
    assert ("each call fills" not in text) == is_known
    assert_same(constant(CODES), given(CODES, 0.05))


def test_an_export_carries_its_table(target):
    kernel = eltc.quantized(eltc.sigmoid, [eltc.Quant(0.05, 3, "int8")], eltc.Quant(1 / 256, -128, "int8"))
    true = np.rint(256 / (1 + np.exp(-((CODES - np.float32(3)) * np.float32(0.05)).astype("f8")))) - 128
    assert_same(
        eltc.compile(kernel.export("int8[n]", name="f"), target=target)["f"](CODES), true.clip(-128, 127).astype("i1")
    )
