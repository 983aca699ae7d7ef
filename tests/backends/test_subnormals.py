"""CPUs keep subnormals, under both executors and in stock IREE."""

import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import eltc
from eltc.base import dtypes
from eltc.ops import OPS
from support import matrix
from support.arrays import hard_values, on_each_executor
from support.cpus import INSTRUCTION_SETS, built_for, run_on_arm
from support.effort import sampled


def _operands(dtype):
    """Pairs of subnormals, of the smallest normals, and of values that take those across the boundary."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    tiny = float(info.smallest_normal) * np.array([*2.0 ** -rng.uniform(0, info.nmant, 12), 2.0**-info.nmant, 1, 1.5])
    values = np.hstack([tiny, -tiny, [0.37, -3, 1e-3]]).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.hstack([values, hard_values(dtype)])] * 2))
    return a, b, rng.choice(values, a.size)


@pytest.mark.parametrize("dtype", sampled(dtypes.FLOATS, dtypes.F32), ids=str)
def test_every_op_on_each_executor(dtype):
    for names in (matrix.ops_for(dtype, exact=exact) for exact in (True, False)):
        inputs, kernel = _operands(dtype), matrix.kernel_of(names)
        assert matrix.problems(names, on_each_executor(lambda: kernel(*inputs)), inputs, flushed=False) == {}  # noqa: B023


@pytest.mark.parametrize("cpu", sampled(INSTRUCTION_SETS[1:]))
def test_every_op_on_each_instruction_set(cpu, tmp_path):
    names, inputs = matrix.ops_for(dtypes.F32), _operands(dtypes.F32)
    (results,) = built_for(cpu, [(matrix.kernel_of(names), inputs)], tmp_path)
    assert matrix.problems(names, results, inputs, flushed=False) == {}


@pytest.mark.exhaustive
def test_on_arm_with_float16_arithmetic(tmp_path):
    (tmp_path / "phone.toml").write_text('[cpu]\narchitecture = "aarch64"\nfeatures = ["neon", "fullfp16"]\n')
    inputs = np.float16([3e-5] * 20), np.float16([1e-5] * 20), np.float32([2**-130] * 20)
    kernel = eltc.jit(lambda a, b, c: (a / b, eltc.log2(c)))
    export = kernel.export("float16[n]", "float16[n]", "float32[n]", name="f")
    quotient, logarithm = run_on_arm(eltc.compile(export, target=tmp_path / "phone.toml"), "f", inputs, tmp_path)
    assert (quotient == np.float16(2.994)).all() and (logarithm == -130).all()


def test_a_call_leaves_the_callers_arithmetic_alone(executor):
    x = np.full(3_000_000, 2**-130, "f4")
    assert (eltc.multiply(x, 0.5) == 2**-131).all()
    assert (x[:9] * 0.5 == 2**-131).all() and math.fmod(7.5, 2) == 1.5 and np.longdouble(1) / 4 == 0.25


def _validation_rows(name, dtype):
    path = Path(np.__file__).parent / "_core/tests/data" / f"umath-validation-set-{name}.csv"
    rows = [line.split(",") for line in path.read_text().splitlines() if line.startswith(f"np.{dtype},")]
    x, expected = (np.array([int(row[i], 16) for row in rows], dtypes.unsigned_like(dtype)).view(dtype) for i in (1, 2))
    return x, expected, np.array([int(row[3]) for row in rows])


@pytest.mark.parametrize("dtype", [dtypes.F32, dtypes.F64], ids=str)
@pytest.mark.exhaustive(dtype=dtypes.F64)
def test_numpys_validation_sets(dtype):
    files = (Path(np.__file__).parent / "_core/tests/data").glob("umath-validation-set-*.csv")
    names = sorted(name for file in files if (name := file.stem.rpartition("-")[2]) in OPS)
    rows = [_validation_rows(name, dtype) for name in names]
    kernel = eltc.jit(lambda *xs: [getattr(np, name)(x) for name, x in zip(names, xs)])
    assert len(names) >= 16
    for name, result, (x, expected, ulp) in zip(names, kernel(*(each[0] for each in rows)), rows):
        distance = np.abs(result.view(f"i{dtype.itemsize}") - expected.view(f"i{dtype.itemsize}"))
        wrong = ~((distance <= ulp) | (result == expected) | (np.isnan(result) & np.isnan(expected)))
        assert not wrong.any(), (name, x[wrong], result[wrong], expected[wrong])
