"""The benchmarks run and check what they time. No test here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMPILER = ["iree.compiler", "jinja2", "msgspec", "platformdirs"]


def run_module(name, *arguments, hide=()):
    hiding = f"import runpy, sys; sys.modules.update(dict.fromkeys({hide}))"
    program = f"{hiding}; runpy.run_module({name!r}, run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_cpu_benchmark_writes_its_three_files(tmp_path):
    runners = ["eltc", "numpy", "onnxruntime"]
    flags = ["-w", "add,quantized_add", "-s", "1001", "-t", "1", "-r", ",".join(runners), "--rounds", "1"]
    run_module("benchmarks", *flags, "--results", "all", "-o", tmp_path)
    measurements = json.loads((tmp_path / "results.json").read_text())["measurements"]
    assert [(m["workload"], m["result"], list(m["seconds"])) for m in measurements] == [
        (workload, result, runners) for workload in ("add", "quantized_add") for result in ("fresh", "out")
    ]
    assert "| quantized_add " in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_the_gpu_steps_run_without_the_compiler(vulkan, tmp_path):
    run_module("benchmarks.gpu", "build", tmp_path, "--dtypes=float32", "--ops=add,exp", "-w=add", "-s=4K")
    assert "2 cells right, 0 wrong" in run_module(
        "benchmarks.gpu", "check", tmp_path, "-s=1001", hide=COMPILER
    )
    run_module("benchmarks.gpu", "bench", tmp_path, "--rounds=1", hide=COMPILER)
    results = json.loads((tmp_path / "bench.json").read_text())
    assert {"eltc dynamic", "eltc fixed"} <= set(results["seconds"]["add"])
