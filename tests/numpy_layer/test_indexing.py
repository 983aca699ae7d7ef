"""Reading and writing under every kind of key, against plain NumPy."""

import numpy as np
import pytest

import eltc
from support.arrays import assert_same
from support.effort import EXHAUSTIVE

A = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
X = np.float32([[1, -2, 3, 4], [-5, 6, 7, -8], [9, 1, -2, 3]])
LABELS = np.int64([3, 0, -2])


def as_numpy_does(function, *args, compiled=False):
    kernel = eltc.jit(function, inplace=False)
    expected = function(*(x.copy() if isinstance(x, np.ndarray) else x for x in args))
    assert_same((kernel if compiled else kernel.reference)(*args), expected, ulp=2)


def random_key(rng):
    items = [0, -1, slice(None), slice(1, None), slice(None, None, -1), None, ..., [0, 1], [[1], [0]], [1, 1], "mask"]
    key = [items[i] for i in rng.integers(len(items), size=rng.integers(1, 6))]
    return tuple(np.arange(rng.integers(2, 6)) % 2 == 0 if item == "mask" else item for item in key)


def test_random_keys():
    rng, count = np.random.default_rng(0), 0
    while count < (400 if EXHAUSTIVE else 30):
        key = random_key(rng)
        try:
            values = rng.random(A[key].shape, np.float32)
        except IndexError:
            continue
        count += 1

        def read_and_write(a, values, key=key):
            part = a[key]
            a[key] = values
            a[key] *= 2
            return a, part

        as_numpy_does(read_and_write, A, values)


def test_an_ellipsis_for_no_axes_parts_two_index_arrays():
    as_numpy_does(lambda a, i: a[:, i, ..., i], np.arange(8).reshape(2, 2, 2), np.int64([0, 1]), compiled=True)


def at_labels(y, labels):
    y[np.arange(len(y)), labels] -= 1
    return y


def at_labels_across(y, labels):
    y.T[labels, np.arange(3)] = labels
    return y


def at_a_few_rows(y, labels):
    y[labels % 3] = y[::-1] * 2
    y[:, labels] += 1
    return y


def at_where(y, labels):
    y[np.where(y < 0)] = 7
    places = np.nonzero(y > 6)
    y[places] = -y[places]
    y.flat[np.flatnonzero(y == 1)] = 0
    return y


def under_a_mask_of_rows(y, labels):
    rows = y[labels >= 0]
    rows[:, 0] = np.clip(rows.sum(axis=1), 0, 5)
    y[labels >= 0] = np.where(rows > 2, rows, rows.max(axis=-1, keepdims=True))
    return y


def at_many_constants(y, labels):
    z = np.tile(y.ravel(), 10)
    z[np.arange(100) * 7 % 50] = z[:100] * 2
    return z


def of_a_selection(y, labels):
    chosen = y[y > 0]
    return chosen.mean(), np.std(chosen, ddof=1), chosen.max(), chosen[chosen < 5].sum(), y[labels >= 0].mean(0)


WITH_LABELS = [at_labels, at_labels_across, at_a_few_rows, at_where, under_a_mask_of_rows, at_many_constants]


@pytest.mark.exhaustive(target="vulkan")
def test_writes_and_selections(target):
    def together(y, labels):
        return *(function(y.copy(), labels) for function in WITH_LABELS), *of_a_selection(y, labels)

    assert_same(eltc.jit(together)(X, LABELS, target=target), together(X, LABELS), ulp=2)


@pytest.mark.exhaustive
def test_a_label_in_each_row_of_an_export():
    def gradient(y, labels):
        y = y.copy()
        y[np.arange(y.shape[0]), labels] -= 1
        return y

    function = eltc.compile(eltc.jit(gradient).export("float32[m,n]", "int64[m]"), target="cpu")["gradient"]
    assert_same(function(X, LABELS), gradient(X, LABELS))


def test_the_largest_of_no_elements_is_numpys_error():
    kernel = eltc.jit(lambda x: x[x > 0].max())
    assert kernel.reference(X) == 9
    with pytest.raises(ValueError, match="zero-size array"):
        kernel.reference(-abs(X))


def at_positions(table, at):
    cache = table.copy()
    cache[at] = table[0]
    cache[:, at : at + 2] += 1
    cache[:at] *= 3
    window = cache[at - 1 : at + 1, at]
    cache[at, -1] = 5
    cache[:, at:] -= table[:, :1]
    cache[table[0, 1] > 0] *= 2
    return cache, window, table[at : at + 3 : 2], np.roll(table, at, 0), np.roll(table, at * 5), table[at:].sum()


def test_positions_that_come_at_run_time(compilations):
    kernel, table = eltc.jit(at_positions), np.arange(36, dtype=np.float32).reshape(6, 6)
    for at in (1, 3, -4):
        assert_same(kernel(table, at), at_positions(table, at))
    assert len(compilations) <= 1
    for at in (np.int8(2), np.array(2)):
        assert_same(kernel.reference(table, at), at_positions(table, at))


def test_a_position_past_the_end():
    def store(x, at):
        x[at] = 0
        return x

    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 3"):
        eltc.jit(store, inplace=False)(X, 3)
    for at in (2, -2, -4):
        with pytest.raises(eltc.TraceError, match=r"reaches past an end.*static="):
            eltc.jit(lambda x, at: x[at : at + 2])(X, at)


@pytest.mark.parametrize(
    "function",
    [lambda x: x[x > 0], lambda x: np.where(x > 0), lambda x: x.sum() / x[x > 0].size, lambda x: x[x > 0][0]],
)
def test_what_needs_the_length_of_a_selection(function):
    with pytest.raises(eltc.TraceError, match="depends on the values"):
        eltc.jit(function)(X)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_a_pad_of_any_width(mode):
    for width in (1, (0, 2), (3, 2), 9):
        for x in (X, X[:1], X[:2, 0]):
            as_numpy_does(lambda x, width=width: np.pad(x, width, mode), x)


def test_a_roll_over_several_axes():
    for shift, axis in ((1, (0, 1)), ((1, -7), (1, 0)), ((2, 1), 1), (9, None), (0, 0)):
        as_numpy_does(lambda x, shift=shift, axis=axis: np.roll(x, shift, axis), X)
