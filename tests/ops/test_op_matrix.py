"""Every op on every type, against the reference."""

import numpy as np
import pytest

import eltc
from eltc.base import dtypes
from eltc.ops import OPS
from eltc.runtime import vulkan
from support import composites, matrix
from support.arrays import assert_same, check, every_value, hard_values, operands, random_bits
from support.effort import sampled


def _inputs(dtype):
    """Hard and random values, and all pairs or all values where the type is small."""
    inputs = operands([dtype] * 3)
    if dtype in (dtypes.I8, dtypes.U8):
        a, b = (axis.ravel() for axis in np.meshgrid(every_value(dtype), every_value(dtype)))
    elif dtype in dtypes.HALVES:
        a, b = every_value(dtype), random_bits(np.random.default_rng(1), dtype, 65536)
    else:
        return inputs
    return [np.concatenate(pair) for pair in zip(inputs, (a, b, np.roll(b, 77)))]


@pytest.mark.parametrize("dtype", sampled(dtypes.ARITHMETIC, dtypes.BOOL, dtypes.I8, dtypes.U32, dtypes.F32), ids=str)
@pytest.mark.exhaustive(target="vulkan", dtype=[dtypes.BOOL, dtypes.U32])
def test_exact_ops(dtype, target):
    fused = target == "cpu" or (dtype != dtypes.F64 and "float64" in vulkan.device().abilities.features)
    names = matrix.ops_for(dtype, exact=True, fused=fused)
    matrix.assert_right(names, _inputs(dtype), target)


@pytest.mark.parametrize("dtype", sampled(dtypes.FLOATS, dtypes.F32), ids=str)
def test_ops_with_an_error_bound(dtype, target):
    matrix.assert_right(matrix.ops_for(dtype, exact=False), _inputs(dtype), target)


@pytest.mark.exhaustive(target="vulkan")
def test_elementary_functions_promote_integers_as_numpy_does(target):
    arrays = [np.arange(5).astype(dtype) for dtype in (dtypes.BOOL, *dtypes.INTEGERS)]
    results = check(eltc.jit(lambda *xs: tuple(map(eltc.exp, xs))), *arrays, target=target, ulp=3)
    assert [y.dtype for y in results] == [np.exp(x).dtype for x in arrays]


@pytest.mark.parametrize(
    "sources",
    sampled([dtypes.ALL[:9], dtypes.FLOATS, dtypes.NARROW, (dtypes.F32,)], (dtypes.F32,)),
    ids=["integers", "floats", "narrow", "float32"],
)
def test_every_cast(sources, target):
    arrays = [
        np.resize(every_value(t) if t.itemsize < 4 and t != dtypes.BOOL else operands([t])[0], 65537) for t in sources
    ]

    @eltc.jit
    def casts(*xs):
        saturated = (x.astype(dtype, saturate=True) for x in xs for dtype in dtypes.FLOAT8)
        return *(x.astype(dtype) for x in xs for dtype in dtypes.ALL), *saturated

    check(casts, *arrays, target=target)


@pytest.mark.exhaustive(target="vulkan")
def test_mixed_types_promote_as_in_numpy(target):
    arrays = [np.resize(hard_values(dtype), 33 * 31) for dtype in dtypes.ARITHMETIC]
    pairs = [(i, j) for i in range(len(arrays)) for j in range(i)]

    def mixed(*xs):
        return *(xs[i] + xs[j] for i, j in pairs), *(xs[i] < xs[j] for i, j in pairs)

    with np.errstate(all="ignore"):
        assert_same(eltc.jit(mixed)(*arrays, target=target), mixed(*arrays))


@pytest.mark.parametrize("dtype", sampled([dtypes.I32, dtypes.U8, dtypes.F32], dtypes.I32), ids=str)
@pytest.mark.exhaustive(target="vulkan")
def test_constant_folding_gives_what_run_time_gives(dtype, target):
    x = hard_values(dtype)
    constants = [x[0], x[1], x[len(x) // 2], x[-1], dtype.type(0), dtype.type(1)]
    names = ["add", "multiply", "divide", "floor_divide", "minimum", "less"]
    names += [] if dtypes.is_float(dtype) else ["left_shift", "right_shift", "fmod"]

    @eltc.jit
    def with_constants(x):
        calls = [(getattr(eltc, name), c) for name in names for c in constants]
        return *(op(x, c) for op, c in calls), *(op(c, x) for op, c in calls), *(op(c, constants[3]) for op, c in calls)

    check(with_constants, x, target=target, any_zero=True)


@pytest.mark.parametrize(
    "dtype", sampled([dtypes.U8, dtypes.I64, dtypes.F16, dtypes.F32, dtypes.F64], dtypes.F32), ids=str
)
def test_every_op_is_a_generic_without_the_vector_template(dtype, monkeypatch):
    """Reversed operands and bodies with a branch get the vector template unless it is switched off."""
    names, inputs = matrix.ops_for(dtype), [x[::-1] for x in operands([dtype] * 3)]
    monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", "0")
    text = matrix.kernel_of(names).mlir(*inputs)
    assert "linalg.generic" in text and "vector." not in text
    matrix.assert_right(names, inputs, "cpu")


def test_every_composite_op_has_a_reference_of_its_own():
    assert set(composites.REFERENCES) == {
        op.name for op in OPS.values() if op.lower is None and op.family not in matrix.HAVE_OWN_TESTS
    }


@pytest.mark.parametrize("name", composites.REFERENCES)
def test_a_composite_op_is_what_its_formula_says(name):
    """The matrix compares compiled code with an op's decomposition, and this compares that with plain NumPy."""
    for dtype in {dtypes.I8, dtypes.U32, dtypes.I64, dtypes.F16, dtypes.F32, dtypes.F64} & set(OPS[name].rule.accepts):
        inputs = operands([dtype] * 3)[: matrix.arity(name)]
        with np.errstate(all="ignore"):
            expected = composites.REFERENCES[name](*inputs)
        assert_same(getattr(eltc, name).reference(*inputs), expected, any_zero=name in matrix.ANY_ZERO)
