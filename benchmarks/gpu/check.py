"""Runs every cell of the matrix on the device, and compares it with NumPy."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

import eltc
from benchmarks.gpu import matrix, samples
from eltc.base import dtypes
from eltc.graph.op import Op
from eltc.runtime import artifact
from eltc.runtime.device import Device

_VULKAN_FACTOR = 2  # an op's bound is for a CPU
# These choose between 0.0 and -0.0, and either is right.
_ANY_ZERO = {"maximum", "minimum", "max_n", "min_n", "clip", "relu", "hardswish", "hardsigmoid"}


def _ordinal(x: np.ndarray) -> np.ndarray:
    """Floats as integers that count the representable values from zero."""
    bits, top = x.view(f"i{x.itemsize}").astype(np.int64), 8 * x.itemsize - 1
    return np.where(bits < 0, -(bits & (1 << top) - 1), bits)


def agrees(actual: np.ndarray, expected: np.ndarray, op: Op) -> np.ndarray:
    right = actual.view(f"u{actual.itemsize}") == expected.view(f"u{expected.itemsize}")
    if not dtypes.is_float(expected.dtype):
        return right
    right |= np.isnan(actual) & np.isnan(expected)
    right |= (actual == 0) & samples.subnormal(expected)
    if op.name in _ANY_ZERO:
        right |= actual == expected
    if op.ulp:
        bound, distance = _VULKAN_FACTOR * op.ulp, _ordinal(actual) - _ordinal(expected)
        right |= (-bound <= distance) & (distance <= bound) & ~np.isnan(actual) & ~np.isnan(expected)
    return right


def _problem(actual: np.ndarray, expected: np.ndarray, op: Op, operands: matrix.Operands) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"gave {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    with np.errstate(all="ignore"):
        wrong = np.flatnonzero(~agrees(actual, np.ascontiguousarray(expected), op))
    if not wrong.size:
        return None
    at = wrong[0]
    text = f"{wrong.size} of {actual.size} differ; element {at} is {actual[at]!s}, not {expected[at]!s}"
    if actual.shape == operands.a.shape:
        text += ", where " + ", ".join(f"{name}={x[at]!s}" for name, x in operands._asdict().items())
    return text


def _verdicts(
    module: eltc.Module, functions: Mapping[str, Sequence[str]], operands: matrix.Operands
) -> Iterator[tuple[str, str | None]]:
    for function, cells in functions.items():
        try:
            results = module[function](*operands)
        except eltc.DeviceError as error:
            yield from ((cell, str(error)) for cell in cells)
            continue
        for cell, actual, expected in zip(cells, results, matrix.kernel(cells).reference(*operands)):
            yield cell, _problem(actual, expected, matrix.cells()[cell].op, operands)


def run(folder: Path, device: Device, size: int) -> bool:
    """Whether cells ran, and all of them were right."""
    right = wrong = not_run = 0
    for dtype, built in json.loads((folder / matrix.INDEX).read_text())["types"].items():
        for cell, reason in built["refused"].items():
            print(f"{dtype} {cell}: refused by the target: {reason}")
        not_run += len(built["refused"])
        if not (functions := built["functions"]):
            continue
        path = folder / f"ops_{dtype}.vmfb"
        if reason := device.why_unsupported(artifact.read(path).manifest.requires):
            print(f"{dtype}: not run: {reason}")
            not_run += sum(map(len, functions.values()))
            continue
        module = eltc.load(path, target=device.name)
        verdicts = dict(_verdicts(module, functions, samples.operands(dtype, size)))
        problems = {cell: problem for cell, problem in verdicts.items() if problem}
        for cell, problem in problems.items():
            print(f"WRONG {dtype} {cell}: {problem}")
        print(f"{dtype}: {len(verdicts) - len(problems)} of {len(verdicts)} cells right", flush=True)
        right, wrong = right + len(verdicts) - len(problems), wrong + len(problems)
    print(f"{right} cells right, {wrong} wrong, {not_run} not run")
    return right > 0 and not wrong
