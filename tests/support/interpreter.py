"""Runs graphs of scalar primitives in NumPy, without the compiler."""

import numpy as np

from eltc.base.traversal import post_order
from eltc.scalar import emulation
from eltc.scalar.values import Value


def _fused(a, b, c):
    """a·b + c in wider floats: exact where it cancels, and otherwise rounded twice only in rare cases."""
    if a.dtype == np.float32:
        return (a.astype(np.float64) * b + c).astype(np.float32)
    a_high, b_high = ((x.view(np.int64) & -(1 << 27)).view(np.float64).astype(np.longdouble) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    total = (a_high * b_high + c) + (a_high * b_low + a_low * b_high) + a_low * b_low
    plain = a.astype(np.longdouble) * b + c
    return np.where(np.isnan(total) | ((total == 0) & (plain == 0)), plain, total).astype(np.float64)


def _shift(function):
    def shift(x, count):
        assert np.all((count >= 0) & (count < 8 * x.itemsize)), "a shift by the width or more is undefined"
        return function(x, count)

    return shift


# These read and round subnormals as zero.
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "fma": _fused,
    "mad": _fused,
    "product_error": lambda a, b, product: _fused(a, b, -product),
}
_BITWISE = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": _shift(np.left_shift),
    "shr": _shift(np.right_shift),
    "neg": np.negative,
    "abs": np.abs,
    "select": np.where,
}


def flushed(x):
    """`x` with zeros in place of its subnormals."""
    if x.dtype.kind != "f":
        return x
    return np.where(np.abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)


class _Machine:
    def __init__(self, fused, flush, picks):
        self.fused, self.picks = fused, picks
        self.flush = flushed if flush else lambda x: x

    def run(self, roots, known):
        known = dict(known)

        def needed(value):
            if value in known:
                return ()
            if value.primitive == "either":
                return [value.args[not self.picks]]
            if value.primitive in ("if_at_most", "if_fast"):
                return value.args[-1:]
            return value.args[: value.immediate] if value.primitive == "loop" else value.args

        for value in post_order(roots, needed):
            if value not in known:
                known[value] = self.step(value, [known[x] for x in needed(value)], known)
        return [known[root] for root in roots]

    def step(self, value, args, known):
        primitive = value.primitive
        if primitive == "const":
            return np.array([value.literal], value.dtype)
        if primitive == "bitcast":
            return args[0].view(value.dtype)
        if primitive == "convert":
            return self.flush(self.flush(args[0]).astype(value.dtype))
        if primitive in ("either", "if_at_most", "if_fast", "assumed"):
            return args[0]
        if primitive == "pick":
            return np.array(value.items, "u4").view(value.dtype)[args[0] % len(value.items)]
        if primitive == "scalef":
            return np.ldexp(args[0], args[1].astype("i4"))
        if primitive == "result":
            return args[0][value.immediate]
        if primitive == "branch":
            return [np.where(args[0], new, old) for old, new in zip(args[1:], args[1 + value.immediate :])]
        if primitive == "loop":
            return self.loop(value, args, known)
        if primitive in _BITWISE:
            return _BITWISE[primitive](*args)
        if primitive in ("mad", "product_error") and not self.fused:
            a, b, c = operands = [Value("input", (), value.dtype) for _ in args]
            expanded = a * b + c if primitive == "mad" else emulation.product_error(a, b, c)
            return self.run([expanded], zip(operands, args))[0]
        return self.flush(_ARITHMETIC[primitive](*map(self.flush, args)))

    def loop(self, value, state, known):
        count = value.immediate
        while True:
            carried = dict(zip(value.args[count : 2 * count], state))
            running, *following = self.run(value.args[2 * count :], known | carried)
            if not running.any():
                return state
            state = following


def interpret(function, *arrays, fused=True, flush=False, picks=False):
    """What `function`, which maps Values to a Value, gives on 1-D arrays.

    `fused` says whether the target has a fused multiply-add, `flush` whether it flushes subnormals, and `picks`
    whether it has `pick` and `scalef`.
    """
    inputs = [Value("input", (), array.dtype, i) for i, array in enumerate(arrays)]
    with np.errstate(all="ignore"):
        return _Machine(fused, flush, picks).run([function(*inputs)], zip(inputs, arrays))[0]
