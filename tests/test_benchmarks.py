"""The benchmarks run and check what they time. No test here asserts a speed."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eltc.ops import OPS

ROOT = Path(__file__).parent.parent
WITHOUT_THE_COMPILER = """
import runpy, sys
sys.modules.update(dict.fromkeys(["iree.compiler", "jinja2", "msgspec", "platformdirs"]))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def checkout_on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def run_module(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            runpy.run_module(name, run_name="__main__")
        assert ending.value.code == 0

    return run


def test_the_cpu_benchmark_writes_its_three_files(run_module, tmp_path):
    runners = ["eltc", "numpy", "onnxruntime"]
    flags = ["-w", "add,quantized_add", "-s", "1001", "-t", "1", "-r", ",".join(runners), "--rounds", "1"]
    run_module("benchmarks", *flags, "--results", "all", "-o", tmp_path)
    measurements = json.loads((tmp_path / "results.json").read_text())["measurements"]
    assert [(m["workload"], m["result"], list(m["seconds"])) for m in measurements] == [
        (workload, result, runners) for workload in ("add", "quantized_add") for result in ("fresh", "out")
    ]
    assert "| quantized_add " in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_the_checks_notice_wrong_results():
    from benchmarks.checking import difference
    from benchmarks.gpu.check import agrees

    right = np.float32([1, 1, 1, 0])
    off = (right.view(np.uint32) + np.uint32([0, 4, 5, 1 << 31])).view(np.float32)
    assert difference(off, right, exact=True).startswith("element 1 ")
    assert difference(off, right, exact=False) is None
    assert difference(right * np.nan, right, exact=False)
    assert difference(np.uint8([0]), np.uint8([255]), exact=False, codes_off=1)
    assert agrees(off, right, OPS["add"]).tolist() == [True, False, False, False]
    assert agrees(off, right, OPS["exp"])[:3].tolist() == [True, True, False]


@pytest.mark.exhaustive
def test_the_gpu_check_runs_without_the_compiler(vulkan, run_module, tmp_path):
    run_module("benchmarks.gpu", "build", tmp_path, "--dtypes=float32", "--ops=add,exp", "-w=add", "-s=4K")
    command = [sys.executable, "-c", WITHOUT_THE_COMPILER, "check", tmp_path, "-s=1001"]
    assert "2 cells right, 0 wrong" in subprocess.check_output(command, cwd=ROOT, text=True)
    run_module("benchmarks.gpu", "bench", tmp_path, "--rounds=1")
    results = json.loads((tmp_path / "bench.json").read_text())
    assert {"eltc dynamic", "eltc fixed"} <= set(results["seconds"]["add"])
