"""A call of each of NumPy's functions that a kernel has, and values for each keyword, for tests from the tables."""

import functools

import numpy as np

X = np.float32([[1.5, -2, 3, 0], [4, 0.25, -6, 7], [2, 2, 9, -1.5]])
MASK = X > 0.5
ROW, CODES = np.float32([1, 2, 0.5, 4]), np.int64([[0, 2, 1, 1]])


def _with(*others):
    return lambda x: (x, *others)


def _all(names, arguments):
    return dict.fromkeys(names.split(), arguments)


# The positional arguments, from an array of X's shape. Any other function takes that array alone.
_ARGUMENTS = {
    **_all("concatenate concat stack hstack vstack dstack column_stack", lambda x: ([x, x * 2],)),
    **_all("allclose isclose array_equal append", lambda x: (x, x + MASK * 0.01)),
    **_all("broadcast_arrays", lambda x: (x, ROW)),
    **_all("shares_memory may_share_memory", lambda x: (x, x[1:])),
    **_all("matmul linalg.matmul dot", lambda x: (x, x.T * 2)),
    **_all("inner vdot vecdot linalg.vecdot tensordot outer", lambda x: (x, x * 2)),
    **_all("array_split split vsplit", _with(3)),
    **_all("astype can_cast", _with(np.float64)),
    **_all("expand_dims repeat tile roll pad rollaxis", _with(1)),
    **_all("moveaxis swapaxes", _with(0, 1)),
    **_all("zeros ones empty", lambda x: (x.shape,)),
    **_all("packbits", lambda x: (x > 1,)),
    "unpackbits": lambda x: (abs(x * 20).astype(np.uint8),),
    "arange": lambda x: (x.shape[1],),
    "broadcast_to": _with((2, 3, 4)),
    "choose": lambda x: ((x > 1) * 1, [x, -x]),
    "clip": _with(0, 3),
    "copyto": lambda x: (x, x * 2),
    "cross": lambda x: (x[:, :3], x[:, 1:]),
    "digitize": _with([0, 2, 4]),
    "dsplit": lambda x: (x[None], 2),
    "einsum": lambda x: ("ij,kj->ki", x, x * 2),
    "extract": lambda x: (MASK, x),
    "diag": lambda x: (x[0],),
    "fill_diagonal": _with(8),
    "full": lambda x: (x.shape, x[0, 0]),
    "full_like": _with(2.5),
    "hsplit": _with(2),
    "interp": _with([0, 2, 4], [1, 5, 3]),
    "isin": _with([2, 7]),
    "lib.stride_tricks.sliding_window_view": _with((2, 2)),
    "linspace": lambda x: (x[0], x[1]),
    "matvec": _with(ROW),
    "meshgrid": lambda x: (x[0], x[:, 0]),
    "piecewise": lambda x: (x, [x < 0], [lambda v: -v, 2]),
    "polyval": lambda x: (ROW, x),
    "put_along_axis": _with(CODES, 8, 0),
    "putmask": lambda x: (x, x > 1, 8),
    "reshape": _with((2, 6)),
    "resize": _with((5, 3)),
    "searchsorted": lambda x: (abs(x[0, :3]), x),
    "select": lambda x: ([x < 0, x > 3], [x, -x]),
    "squeeze": lambda x: (x[None],),
    "take": _with([2, -1]),
    "take_along_axis": lambda x: (x, CODES.repeat(3, 0)),
    "vecmat": lambda x: (ROW[:3], x),
    "where": lambda x: (x > 1, x, 0),
}
_METHOD_ARGUMENTS = {
    "item": lambda x: (x[:1, 0] * 1.5,),
    "fill": _with(2.5),
    "to_device": _with("cpu"),
    "clip": lambda x: (x, 0),
}
# Their results have lengths that depend on the values, so they are used as an index.
_POSITIONS = ("nonzero", "flatnonzero")

# Values that change a result, where the function has such a keyword and NumPy accepts them.
KEYWORDS = {
    **_all("axis", [0, -1, None, (0, 1), ()]),
    **_all("axis1 axisa axisb axisc start offset k", [1, -1, 0]),
    **_all("axis2", [0, -1]),
    **_all("axes", [(1, 0), (0, 1), 1, ([0], [0])]),
    **_all("dtype", [np.float64, np.int32]),
    **_all("order", ["C", "F", "A", "K"]),
    **_all("copy", [True, False, None]),
    **_all("casting", ["no", "safe", "unsafe"]),
    **_all("where", [MASK, MASK[0]]),
    **_all("keepdims returned retstep sparse right invert deg equal_nan assume_unique optimize", [True, False]),
    **_all("endpoint subok writeable wrap", [True, False]),
    **_all("initial nan posinf neginf left default min max a_min a_max dx prepend append", [2.5, 0]),
    **_all("ddof correction decimals n num count edge_order ndmin ndmax stop step tol max_work", [1, 2, 3]),
    **_all("rtol atol period", [0.5]),
    **_all("mode", ["clip", "wrap", "edge", "reflect", "symmetric", "maximum", "mean", "median"]),
    **_all("ord", [0, 1, 2, 3, np.inf, -np.inf, "fro"]),
    **_all("shape newshape", [(2, 2)]),
    **_all("weights", [abs(X) + 1]),
    **_all("mean", [np.float32(1)]),
    **_all("x y", [ROW]),
    **_all("side", ["right"]),
    **_all("sorter", [np.array([0, 1, 2])]),
    **_all("indexing", ["ij"]),
    **_all("bitorder", ["little"]),
    **_all("kind", ["sort"]),
    **_all("requirements", ["F", "CO"]),
    **_all("device", ["cpu"]),
    **_all("type", [np.ndarray]),
    **_all("like stream signature", [None]),
    "out": ["like the result"],
}


def numpy_function(name):
    return functools.reduce(getattr, name.split("."), np)


def call(name, x, /, **keywords):
    """A name that starts with a dot is a method's. The result of a function that works in place is its operand."""
    plain = name.lstrip(".")
    arguments = (name != plain and _METHOD_ARGUMENTS.get(plain)) or _ARGUMENTS.get(plain, _with())
    first, *rest = arguments(x)
    if name != plain:
        result = getattr(first, plain)(*rest, **keywords)
    elif "." in name:
        result = numpy_function(name)(first, *rest, **keywords)
    else:
        result = getattr(np, name)(first, *rest, **keywords)
    if plain in _POSITIONS:
        return (x.ravel() if plain == "flatnonzero" else x)[result].sum()
    if plain == "extract":
        return result.sum()
    if plain.startswith("empty"):
        result[...] = 1
    return first if result is None else result
