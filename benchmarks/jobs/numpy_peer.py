"""NumPy, on the functions that the kernels wrap."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from benchmarks.runners.case import Call, Case


def prepare(case: Case) -> Iterator[Call]:
    yield Call(functools.partial(case.workload.kernel.__wrapped__, *case.arrays))
