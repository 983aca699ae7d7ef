"""How many sets of calibrated scales get an exact shortcut, going by `.explain`."""

from __future__ import annotations

import contextlib
import io
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

import eltc
from benchmarks import calibration
from benchmarks.records import Measurement, Settings
from benchmarks.workloads import on_codes

NO_SHORTCUT = "no shortcut"
_SETS = 100
_SIZE = 1 << 20
_OPS = ("add", "subtract", "multiply")


def form_in(explanation: str) -> str:
    """The first words of each line on arithmetic. Plain float code has no such line."""
    return " and ".join(re.findall(r"^arithmetic: *([^,:;\n]+)", explanation, re.MULTILINE)) or NO_SHORTCUT


def count_forms(op: str, with_relu: bool, sets: int, size: int) -> Counter[str]:
    def in_numpy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = getattr(np, op)(a, b)
        return np.maximum(result, 0) if with_relu else result

    codes, forms = np.zeros((2, size), np.uint8), Counter[str]()
    for seed in range(sets):
        *inputs, output = calibration.calibrate(in_numpy, seed)
        kernel = on_codes(getattr(eltc, op), inputs, output, eltc.relu if with_relu else None)
        with contextlib.redirect_stdout(io.StringIO()):
            forms[form_in(kernel.explain(*codes))] += 1
    return forms


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    size = max(settings.sizes or [_SIZE])
    for op in _OPS:
        for with_relu in (False, True):
            counts = dict(count_forms(op, with_relu, _SETS, size))
            yield Measurement("scales", f"{op} with relu" if with_relu else op, size, threads, counts=counts)
