"""The CPU's transposition of bytes, in squares of 16."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import eltc
from support.arrays import assert_same


@eltc.jit
def transposed(x):
    return eltc.relayout(x, "HW", "WH")


def test_ragged_and_small_arrays():
    function = eltc.compile(transposed.export("uint8[h,w]"))["transposed"]
    for shape in [(32, 16), (64, 64), (67, 131), (1100, 70), (31, 200), (200, 15), (1, 1)]:
        x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        assert_same(function(x), x.T)


@pytest.mark.exhaustive
def test_llvm_keeps_the_four_steps(tmp_path):
    if shutil.which("objdump") is None:
        pytest.skip("there is no objdump")
    eltc.compile(transposed.export("uint8[64,64]")).save_c(tmp_path, "k", targets=["x86-64-v3"])
    code = subprocess.check_output(["objdump", "-d", *tmp_path.glob("*.o")], text=True)
    assert len(re.findall(r"vpunpck[lh]bw", code)) == 4 * 16 and "vpblend" not in code
