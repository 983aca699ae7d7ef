"""Each stage's input and output for a few small kernels, as ELTC_DEBUG=1 prints them.

After a deliberate change, run with ELTC_TEST_UPDATE=1 and read the diff of tests/data/stages.
"""

import dataclasses
import os
import re

import numpy as np
import pytest

import eltc
from eltc import Quant as Q
from eltc.api.building import lowered
from eltc.backends import targets
from eltc.base import dtypes
from eltc.scalar.program import ScalarProgram
from eltc.scalar.values import Value, const
from support.paths import DATA, ROOT
from support.planning import planned


@eltc.jit
def bias_relu(x, bias):
    return eltc.relu(x + bias)


residual = eltc.quantized(eltc.add, [Q(0.0213, 120, "uint8"), Q(0.0307, 131, "uint8")], Q(0.0441, 127, "uint8"))
ROWS, BIAS = np.zeros((100, 40), "f4"), np.zeros(40, "f4")


def _export(kernel, target, *signatures):
    return lowered([kernel.export(*signatures)], targets.resolve(target)[0])


CASES = {
    "bias_relu.call.cpu": lambda: bias_relu.mlir(ROWS, BIAS, target="x86-64-v3"),
    "bias_relu.export.vulkan": lambda: _export(bias_relu, "vulkan", "float32[n,40]", "float32[40]"),
    "residual.export.cpu": lambda: _export(residual, "x86-64-v3", "uint8[n]", "uint8[n]"),
}
# Of these, only the plan is kept: their primitives and MLIR would be thousands of lines.
PLANS = {
    "softmax.plan.cpu": lambda: planned(eltc.softmax, (512, 1024)),
    "reduction.plan.cpu": lambda: planned(lambda x: x / np.sqrt((x * x).sum(1, keepdims=True)), (100, 400)),
    "join.plan.cpu": lambda: planned(lambda x: np.concatenate([x[:, 1:], -x[:, :1]], 1), (100, 400)),
    "table.plan.cpu": lambda: planned(lambda x: np.exp(x / 64).astype("u1"), (10_000,), dtype="uint8"),
    "stencil.plan.cpu": lambda: planned(_roots_of_neighbours, (1000, 1000)),
}


def _roots_of_neighbours(x):
    roots = np.sqrt(np.sqrt(x))
    return roots[:-2] + roots[1:-1] + roots[2:]


@pytest.mark.parametrize("name", CASES | PLANS)
def test_each_stage(name, monkeypatch, capsys):
    monkeypatch.setenv("ELTC_DEBUG", "1")
    (CASES | PLANS)[name]()
    printed, path = capsys.readouterr().err, DATA / "stages" / f"{name}.txt"
    if name in PLANS:
        printed = re.sub(r"^== (primitives|MLIR) ==\n(?:(?!== ).*\n)*", "", printed, flags=re.MULTILINE)
    if os.environ.get("ELTC_TEST_UPDATE"):
        path.write_text(printed, "utf-8")
    assert printed == path.read_text("utf-8")


def test_the_architecture_page_quotes_the_real_stages():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    quoted = re.findall(r"^```text\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    printed = (DATA / "stages/softmax.plan.cpu.txt").read_text("utf-8")
    assert len(quoted) >= 5 and [block for block in quoted if block not in printed] == []


def test_a_call_and_an_export_get_the_same_schedule():
    x = np.zeros((100, 1024), "f4")
    (function,) = _export(bias_relu, "x86-64-v3", "float32[100,1024]", "float32[1024]").functions
    (dispatch,) = function.scheduled.code.dispatches
    assert f"loops: 100 x 1024; {dispatch.schedule}" in bias_relu.explain(x, x[0], target="x86-64-v3")


def test_the_checks_notice_a_malformed_form():
    ((_, stage, program),) = _export(bias_relu, "cpu", "float32[n,40]", "float32[40]").functions[0].nests.nests
    stage.check(2), program.check()
    with pytest.raises(AssertionError, match="uses a later step"):
        stage._replace(steps=stage.steps[::-1]).check(2)
    with pytest.raises(AssertionError, match="reads argument0 as int32"):
        stage._replace(steps=(dataclasses.replace(stage.steps[0], dtype=dtypes.I32), *stage.steps[1:])).check(2)
    with pytest.raises(AssertionError, match="add gives float32"):
        ScalarProgram.of([Value("add", (const(1, dtypes.F32), const(1, dtypes.I32)), dtypes.F32)]).check()
