"""Programs of several steps, in plain NumPy."""

import numpy as np


def jacobi(u):
    v = u.copy()
    v[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return v


def heat(u):
    v = u.copy()
    v[1:-1] += (u[2:] - 2 * u[1:-1] + u[:-2]) / 8
    return v


def blur(x, mode="edge", radius=7):
    """Separable, with a triangle of weights."""
    taps = [(slice(tap, tap - 2 * radius or None), radius + 1 - abs(tap - radius)) for tap in range(2 * radius + 1)]
    padded = np.pad(x, ((0, 0), (radius, radius)), mode)
    padded = np.pad(sum(padded[:, window] * weight for window, weight in taps), ((radius, radius), (0, 0)), mode)
    return sum(padded[window] * weight for window, weight in taps) / (radius + 1) ** 4


def box_of_roots(x):
    roots = np.sqrt(np.sqrt(abs(x)) + 1)
    return sum(roots[i : i - 2 or None, j : j - 2 or None] for i in range(3) for j in range(3))


def rescale(x):
    """As a step of Sinkhorn's iteration, with maxima, whose order does not matter."""
    x = x / x.max(1, keepdims=True)
    return x / x.max(0, keepdims=True) + 1


def repeated(step, times):
    def program(x):
        for _ in range(times):
            x = step(x)
        return x

    return program
