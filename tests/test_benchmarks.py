"""The benchmarks run and check what they time. No test here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run_module(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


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
