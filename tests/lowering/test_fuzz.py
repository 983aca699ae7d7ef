"""Random graphs, shapes, layouts and types against the reference. `make fuzz` runs many more."""

import os
import random
import re
import time
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st

import eltc
from eltc.base import dtypes
from eltc.base.errors import NeedsValues
from eltc.compiler import iree
from eltc.ops import OPS
from support import matrix
from support.arrays import assert_same, on_each_executor, ordinary
from support.effort import EXHAUSTIVE

EXAMPLES = int(os.environ.get("ELTC_FUZZ_EXAMPLES", "12" if EXHAUSTIVE else "2"))
SEED = int(os.environ.get("ELTC_FUZZ_SEED", "0"))
SLOW_SECONDS = 3  # such a case is reported, and does not fail, since the machine may be busy
LENGTHS = [1, 2, 3, 4, 5, 8, 16, 17, 33, 48, 64, 100, 515, 1024]
# These show the sign of a NaN, which is unspecified.
EXACT = [
    name for name in matrix.ops_for(dtypes.I32, exact=True, fused=False) if name not in ("signbit", "copysign", "power")
]


@pytest.fixture(autouse=True, scope="module")
def _verifying_each_pass():
    flags = iree.flags
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(iree, "flags", lambda backend: [flag for flag in flags(backend) if flag != "--verify=false"])
        yield


def _shape(pick):
    shape = [pick.choice(LENGTHS) for _ in range(pick.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))]
    while np.prod(shape) > 200_000:
        shape[shape.index(max(shape))] = pick.choice(LENGTHS[:6])
    return shape


def _array(pick, shape):
    """One that broadcasts to `shape`, stored in any order and with any steps."""
    own = [1 if pick.random() < 0.2 else n for n in shape[pick.choice([0, 0, 0, 1, 2]) :]]
    order = pick.sample(range(len(own)), len(own)) if pick.random() < 0.4 else list(range(len(own)))
    steps = [pick.choice([1, 1, 1, 1, 1, 1, -1, 2, -3]) for _ in own]
    stored = [own[axis] * abs(steps[axis]) + (pick.random() < 0.15) * 3 for axis in order]
    base = ordinary(np.random.default_rng(pick.getrandbits(32)), pick.choice(dtypes.ARITHMETIC), stored)
    stepped = base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    return stepped[(*map(slice, own), ...)]


def _slice(pick):
    ends = [None, None, None, 1, 2, -1, -3, 40]
    return pick.choice(
        [
            slice(pick.choice(ends), pick.choice(ends), pick.choice([1, 1, -1, 2, -2])),
            slice(None),
            0,
            -1,
            None,
        ]
    )


def _assigned(x, y, key):
    x = np.array(x)  # a NumPy scalar takes no assignment
    x[key] = y.ravel()[0] if key[-1] == 0 else x[key] + x.dtype.type(1)
    return x


def _job_step(pick, rank, axis):
    """A reduction, a change of shape, a join or a table, as a function of two earlier values."""
    axes = pick.choice([axis, axis, -1, None, tuple(pick.sample(range(rank), pick.randint(0, rank)))])
    name, keep = pick.choice(["sum", "sum", "mean", "var", "prod", "max", "min", "any", "all"]), pick.random() < 0.7
    size, count, dtype = pick.choice([2, 4, 16, 32]), pick.randint(1, 3), pick.choice(["u1", "i2", "u4", "i8"])
    key = (*[slice(None)] * axis, _slice(pick))
    table = np.arange(pick.choice([5, 16, 256]))[::-1].astype(dtype)
    mode, widths = (
        pick.choice(["constant", "edge", "wrap"]),
        [(pick.randrange(3), pick.randrange(2)) for _ in range(rank)],
    )
    reduce = f"{name}(x, {axes}, keepdims={keep})", lambda x, y: getattr(x, name)(axes, keepdims=keep)
    return pick.choice(
        [
            *[reduce] * 3,
            *[(f"x - {name}(x, {axes})", lambda x, y: x - getattr(x, name)(axes, keepdims=True))] * 3,
            (f"argmax(x, {axis})", lambda x, y: x.argmax(axis, keepdims=keep)),
            (f"x.reshape(-1, {size})", lambda x, y: x.reshape(-1, size)),
            ("x.ravel()", lambda x, y: x.ravel()),
            (f"repeat(x, {count}, {axis})", lambda x, y: np.repeat(x, count, axis)),
            (f"tile(x, {count})", lambda x, y: np.tile(x, count)),
            (f"x.view({dtype})", lambda x, y: x.astype("i4").view(dtype)),
            ("x + arange", lambda x, y: x + np.arange(x.shape[-1] if rank else 1, dtype="i2")),
            (f"concatenate([x, y], {axis})", lambda x, y: np.concatenate([x, y], axis)),
            (f"concatenate([x[{key}], x], {axis})", lambda x, y: np.concatenate([x[key], x], axis)),
            (f"stack([x, x + y], {axis - 1})", lambda x, y: np.stack([x, x + y], axis - 1)),
            (f"pad(x, {widths}, {mode})", lambda x, y: np.pad(x, widths, mode)),
            (f"x[{key}] = ...", lambda x, y: _assigned(x, y, key)),
            (f"table of {len(table)} {dtype}", lambda x, y: np.take(table, x.astype("u1")) if keep else table[x]),
            (f"take_along_axis(x, y, {axis})", lambda x, y: np.take_along_axis(x, y.astype("i2"), axis)),
            (f"take(x, y, {axis})", lambda x, y: np.take(x, y.astype("i4").ravel()[:5], axis)),
            (
                f"dynamic_quantize({axis}, {size})",
                lambda x, y: eltc.dynamic_quantize(x, axis=axis, block_size=size)[keep],
            ),
        ]
    )


def _step(pick, count, ranks):
    """The text and the function of one more value, made from the earlier ones."""
    i = pick.randrange(count)
    kind = pick.choice(["op"] * 7 + ["cast", "transpose", "index", "quantize", "blocks", "pack", "constant"])
    axis = pick.randrange(max(ranks[i], 1))
    if pick.random() < 0.4:
        text, function = _job_step(pick, ranks[i], axis)
        j = pick.randrange(count)
        return f"{text}, with x = {i} and y = {j}", lambda v: function(v[i], v[j])
    if kind == "op":
        name = pick.choice(EXACT)
        others = [
            pick.choice([pick.randrange(count)] * 3 + [(pick.choice([2, 3, 1.5, 100]),)])
            for _ in range(matrix.arity(name) - 1)
        ]

        def apply(v):
            y = OPS[name].function(v[i], *(j[0] if isinstance(j, tuple) else v[j] for j in others))
            return y + y.dtype.type(0) if name in matrix.ANY_ZERO else y

        return f"{name}({i}, {others})", apply
    if kind == "cast":
        via, dtype = pick.choice(dtypes.ALL), pick.choice(dtypes.ARITHMETIC)
        return f"{i}.astype({via}).astype({dtype})", lambda v: v[i].astype(via).astype(dtype)
    if kind == "transpose":
        axes = pick.sample(range(ranks[i]), ranks[i])
        return f"{i}.transpose({axes})", lambda v: eltc.transpose(v[i], axes)
    if kind == "index":
        key = (*[...] * (pick.random() < 0.5), *(_slice(pick) for _ in range(pick.randint(1, 2))))
        return f"{i}[{key}]", lambda v: v[i][key]
    if kind == "constant":
        table = np.arange(pick.choice(LENGTHS[:5]), dtype="i2")
        return f"{i}[..., None] + {table}", lambda v: v[i][..., None] + table
    code = pick.choice(["int8", "uint8", "int4", "uint2"])
    if kind == "quantize":
        return f"requantize({i}, {code})", lambda v: eltc.dequantize(eltc.quantize(v[i], 0.3, 1, code), 0.7, 1)
    if kind == "blocks":
        size = pick.choice([2, 3, 4, 24, 32])
        key = (*[slice(None)] * axis, slice(None, None, size))
        return f"blocks({i}, {axis}, {size})", lambda v: eltc.quantize(
            v[i], abs(v[i][key].astype("f4")) + 1, 0, "int8", axis=axis, block_size=size
        )
    word, back = pick.choice(["uint8", "uint16", "int32"]), pick.random() < 0.5

    def packed(v):
        words = eltc.pack(eltc.quantize(v[i], 0.5, 0, code), axis=axis, container=word)
        return eltc.unpack(words, code, axis=axis).astype("int8") if back else words

    return f"pack({i}, {code}, {axis}, {word}, {back})", packed


def _kernel(steps, results):
    def function(*arrays):
        values = list(arrays)
        for step in steps:
            values.append(step(values))
        return tuple(values[i] for i in results)

    return eltc.jit(function)


def _case(pick):
    shape = _shape(pick)
    arrays = [_array(pick, shape) for _ in range(pick.randint(1, 3))]
    note(f"arrays: {[(x.dtype, x.shape, x.strides) for x in arrays]}")
    steps, ranks = [], [x.ndim for x in arrays]
    for _ in range(pick.randint(2, 9)):
        text, step = _step(pick, len(ranks), ranks)
        try:
            (value,) = _kernel([*steps, step], [-1]).reference(*arrays)
        except eltc.Error:  # the types or the shapes do not fit
            continue
        if value.size < 1_000_000 and value.ndim < 6:
            note(f"{len(ranks)} = {text}")
            steps.append(step)
            ranks.append(value.ndim)
    results = [len(ranks) - 1, *(pick.randrange(len(ranks)) for _ in range(pick.choice([0, 1, 2])))]
    note(f"results: {results}")
    return _kernel(steps, results), arrays


def _signatures(arrays, named):
    return [f"{x.dtype}[{','.join(f'n{n}' if n in named else str(n) for n in x.shape)}]" for x in arrays]


def _broadcasts_from_a_dynamic_one(export, arrays):
    """Whether a length that is dynamic in the export is 1 in this call, where an op's result is longer."""
    graph = export._graph
    dynamic, _ = graph.shapes([each.shape for each in export._signatures])
    actual, _ = graph.shapes([x.shape for x in arrays])
    return any(
        not isinstance(size, int) and length == 1 != result
        for node in graph.nodes
        for operand in node.inputs
        for size, length, result in zip(dynamic[operand][::-1], actual[operand][::-1], actual[node][::-1])
    )


def _exported(kernel, arrays, pick, target):
    """Ahead of time, with as many of some lengths as names as the graph allows. With none, it must work."""
    named = [n for n in LENGTHS[1:] if pick.random() < 0.6]
    while named:
        try:
            if not _broadcasts_from_a_dynamic_one(kernel.export(*_signatures(arrays, named)), arrays):
                break
        except (eltc.ShapeError, NeedsValues) as error:  # a name met a number or another name, or Python needs it
            assert re.search(r"(shape \(|the number ).*\bn\d+", str(error))
        named.pop(pick.randrange(len(named)))
    note(f"exported: {_signatures(arrays, named)}")
    return eltc.compile(kernel.export(*_signatures(arrays, named)), target=target)["function"]


# A compilation takes a second, which is too long to shrink a failure; its notes describe the case.
@seed(SEED)
@settings(
    max_examples=EXAMPLES,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(number=st.integers(0, 2**32))
def test_random_graphs(target, number):
    pick = random.Random(number)
    kernel, arrays = _case(pick)
    start = time.perf_counter()
    function = _exported(kernel, arrays, pick, target) if pick.random() < 0.35 else kernel.with_options(target=target)
    assert_same(on_each_executor(lambda: function(*arrays)), kernel.reference(*arrays))
    if (seconds := time.perf_counter() - start) > SLOW_SECONDS:
        warnings.warn(f"case {number} took {seconds:.0f} s to compile and run on {target}", stacklevel=1)
