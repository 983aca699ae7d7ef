"""Each composite op in plain NumPy, written from its documented formula and not from its decomposition."""

import numpy as np


def _mean(*xs):
    if xs[0].dtype.kind == "f":
        return sum(xs[1:], xs[0]) / len(xs)
    totals = [sum(column) for column in zip(*(x.tolist() for x in xs))]  # Python's ints do not overflow
    return np.array([abs(total) // len(xs) * (1 if total > 0 else -1) for total in totals], xs[0].dtype)


REFERENCES = {
    "add_n": lambda a, b, c: a + b + c,
    "prod_n": lambda a, b, c: a * b * c,
    "max_n": lambda *xs: np.max(xs, axis=0),
    "min_n": lambda *xs: np.min(xs, axis=0),
    "mean_n": _mean,
    "squared_difference": lambda a, b: (a - b) * (a - b),
    "multiply_add": lambda a, b, c: a * b + c,
    "subtract_multiply": lambda a, b, c: a - b * c,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "leaky_relu": lambda x: np.where(x < 0, x * 0.01, x),
    "hardsigmoid": lambda x: np.clip(x * (1 / 6) + 0.5, 0, 1),
    "hardswish": lambda x: (np.clip(x * 1.0, -3, 3) + 3) * (1 / 6) * x,
}
