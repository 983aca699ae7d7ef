"""The blur and the chained stencils, as users of OpenCV, numba and JAX write them. Each gives its ways to do one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.programs.workloads import STENCILS, WEIGHTS, Function


def _opencv(name: str, threads: int) -> Iterator[Function]:
    if name == "blur":
        import cv2

        cv2.setNumThreads(threads)
        yield lambda x: cv2.sepFilter2D(x, -1, WEIGHTS, WEIGHTS, borderType=cv2.BORDER_REPLICATE)
        yield lambda x: cv2.GaussianBlur(x, (len(WEIGHTS),) * 2, 3, borderType=cv2.BORDER_REPLICATE)


def _numba(name: str, threads: int) -> Iterator[Function]:
    """Loops that go back and forth between two arrays."""
    if name not in STENCILS:
        return
    import numba

    quarter, rate, two = np.float32([0.25, 0.1, 2])

    def jacobi(u: Any, v: Any) -> None:
        for i in numba.prange(1, u.shape[0] - 1):
            above, row, below, result = u[i - 1, 1:], u[i], u[i + 1, 1:], v[i, 1:]
            for j in range(u.shape[1] - 2):
                result[j] = quarter * (above[j] + below[j] + row[j] + row[j + 2])

    def heat(u: Any, v: Any) -> None:
        for i in numba.prange(len(u) - 2):
            v[i + 1] = u[i + 1] + rate * (u[i + 2] - two * u[i + 1] + u[i])

    def chained(step: Function) -> Function:
        @numba.njit
        def program(u: Any) -> Any:
            old, new = np.empty_like(u), np.empty_like(u)
            for each in (old, new):  # only the borders are never written
                each[0], each[-1] = u[0], u[-1]
                each.T[0], each.T[-1] = u.T[0], u.T[-1]
            step(u, new)
            for _ in range(steps - 1):
                old, new = new, old
                step(old, new)
            return new

        return program

    steps = STENCILS[name]
    for parallel in {False, threads > 1}:
        yield chained(numba.njit(heat if name.startswith("heat") else jacobi, parallel=parallel, fastmath=True))


def _jax(name: str, threads: int) -> Iterator[Function]:
    """The steps unrolled, and in a loop. The input is on the device already."""
    if name not in STENCILS:
        return
    import jax

    from benchmarks.runners import jax_peer  # noqa: F401, which configures JAX

    def step(_: int, u: Any) -> Any:
        if name.startswith("heat"):
            return u.at[1:-1].add(0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]))
        return u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))

    def way(unroll: bool) -> Function:
        program, placed = jax.jit(lambda u: jax.lax.fori_loop(0, STENCILS[name], step, u, unroll=unroll)), {}

        def call(u: np.ndarray) -> Any:
            if u.shape not in placed:
                placed[u.shape] = jax.device_put(u)
            return program(placed[u.shape]).block_until_ready()

        return call

    yield from map(way, (True, False))


PEERS: dict[str, Callable[[str, int], Iterator[Function]]] = {"opencv": _opencv, "numba": _numba, "jax": _jax}
