"""The benchmarks run and check what they time. No test here asserts a speed."""

import itertools
import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

from eltc.runtime.vulkan import device_named
from support.paths import ROOT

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


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_the_sections_on_calls_and_threads_give_their_bars(run_module, tmp_path):
    from benchmarks.worker import cores

    threads = min(len(cores()), 2)
    flags = ["-w", "add", "-s", "1001", "-t", threads, "-r", "eltc,numpy", "--rounds", "1"]
    run_module("benchmarks", "--sections", "pause,unaligned,overhead,threads,idle", *flags, "-o", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    expected = {("pause", True), ("unaligned", False), ("overhead", False), ("overhead", True), ("idle", False)}
    expected |= {("threads", False), ("threads", True)} if threads > 1 else set()
    assert {(m["section"], m["pause"] > 0) for m in results["measurements"] if len(m["seconds"]) == 2} == expected
    judged = "\n".join(bar["name"] for bar in results["bars"])
    assert all(words in judged for words in ("float32 add", "with out=", "with a Python number", "after the last call"))


@pytest.mark.exhaustive
def test_the_section_on_lengths_gives_its_bars(run_module, tmp_path):
    run_module("benchmarks", "--sections", "lengths", "-t", "1", "--rounds", "1", "-o", tmp_path)
    judged = "\n".join(bar["name"] for bar in json.loads((tmp_path / "results.json").read_text())["bars"])
    assert all(words in judged for words in ("a new length", "going round", "in a range", "twenty neighbouring"))


@pytest.mark.exhaustive
def test_the_section_on_resizing_gives_its_bars(run_module, tmp_path):
    flags = ["-t", "1", "-r", "eltc,torch,opencv", "--rounds", "1"]
    run_module("benchmarks", "--sections", "resize", *flags, "-o", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert [bar["limit"] for bar in results["bars"]] == [1.5, 2]
    assert not any(measurement["wrong"] for measurement in results["measurements"])


@pytest.mark.exhaustive
def test_the_sections_on_programs_give_their_bars(run_module, tmp_path):
    flags = ["-w", "jacobi_4,roll", "-s", "4096", "-t", "1", "-r", "eltc,numpy", "--rounds", "1"]
    run_module("benchmarks", "--sections", "programs,compiling", *flags, "-o", tmp_path)
    judged = "\n".join(bar["name"] for bar in json.loads((tmp_path / "results.json").read_text())["bars"])
    assert all(words in judged for words in ("that of numpy", "split by hand", "up to 500 ops", "past the limit"))


@pytest.mark.exhaustive
def test_jobs_and_the_other_ways_to_call_give_their_bars(run_module, tmp_path):
    pytest.importorskip("torch")
    flags = ["-w", "add,softmax", "-s", "32K", "-t", "1", "-r", "eltc,eltc-dynamic,eltc-c,numpy,torch", "--rounds", "1"]
    run_module("benchmarks", "--sections", "jobs,c,torch,gradients", *flags, "-o", tmp_path)
    judged = "\n".join(bar["name"] for bar in json.loads((tmp_path / "results.json").read_text())["bars"])
    assert all(words in judged for words in ("Layers", "A call from C", "SwiGLU", "Forward and backward"))


@pytest.mark.parametrize("path", [".", "libm.so.6"])
def test_what_is_no_simd_library_is_refused(path):
    from benchmarks.runners import simd_peer

    with pytest.raises(simd_peer.Unsupported, match="not a shared Simd library"):
        simd_peer.load(path)


@pytest.mark.parametrize("offset", [0, 16])
def test_inputs_and_out_have_the_alignment_asked_for(offset):
    from benchmarks import measure
    from benchmarks.records import Settings
    from benchmarks.workloads import WORKLOADS

    settings = Settings([], None, None, [], ["out"], 1)
    for workload in WORKLOADS.values():
        (case,) = measure.cases(workload, [1001], 1, settings, offset)
        assert {array.ctypes.data % 64 for array in (*case.arrays, case.out)} == {offset}, workload.name


def test_the_median_counts_and_not_the_best():
    from benchmarks import timing

    calls = itertools.cycle([1e-4, 1e-4, 5e-5, 1e-4, 9e-4])
    assert timing.warm_turn(lambda count: next(calls))() == 1e-4
    turns = {"lucky once": iter([4e-6, 1e-6, 5e-6]).__next__, "steady": lambda: 3e-6}
    assert timing.in_turns(turns, 3) == {"lucky once": 4e-6, "steady": 3e-6}


@pytest.mark.parametrize(
    ("workload", "size", "limits"),
    [
        ("add", 16, [0.9]),
        ("quantized_add", 1 << 20, [1.5, 1.5, 1]),
        ("quantized_add", 1 << 24, [0.9]),
        ("quantized_sigmoid", 4096, [0.95]),
        ("quantize", 409_600, [0.85, 1]),
        ("quantize", 1 << 20, [0.95, 1]),
        ("gelu", 4096, [0.8]),
        ("power", 4096, [0.9]),
        ("power", 1001, []),
    ],
)
def test_each_case_is_held_to_its_own_bars(workload, size, limits):
    from benchmarks import bars
    from benchmarks.records import Measurement

    seconds = {"eltc": 100, "xnnpack": 87, "onnxruntime": 200, "simd": 110}
    verdicts = bars.judge([Measurement("workloads", workload, size, 1, seconds=seconds)])
    own = [bar for bar in verdicts if not bar.name.startswith("Geometric mean")]
    assert [bar.limit for bar in own] == limits
    assert [bar.met for bar in own[:1]] == [limit < 0.87 for limit in limits[:1]]


def test_the_summary_has_each_size_and_its_mean():
    from benchmarks import summary
    from benchmarks.records import Measurement

    records = [
        Measurement("workloads", workload, size, 1, seconds={"eltc": 1, "numpy": 20, "jax": speed})
        for workload, size, speed in [("add", 16, 0.1), ("add", 4096, 1), ("add", 409_600, 4), ("gelu", 4096, 9)]
    ]
    lines = " ".join("\n".join(summary.parts(records)).split())
    assert "| Workload | 4K | 400K | Mean |" in lines
    assert "| `add` | 1.00 | 4.00 | 2.00 | jax |" in lines
    assert "| Geometric mean | 3.00 | 4.00 | 3.46 |" in lines
    assert "| `add` | 0.10 | 0.10 | jax |" in lines


def test_shortcuts_are_read_from_explain():
    from benchmarks.shortcuts import NO_SHORTCUT, count_forms, form_in

    assert form_in("add on cpu\ndispatches: 1") == NO_SHORTCUT
    assert count_forms("add", with_relu=True, sets=2, size=1 << 20) == {"fixed point": 2}


def test_the_checks_notice_wrong_results():
    from benchmarks.checking import difference

    right = np.float32([1, 1, 1, 0])
    off = (right.view(np.uint32) + np.uint32([0, 4, 5, 1 << 31])).view(np.float32)
    assert difference(off, right, exact=True).startswith("element 1 ")
    assert difference(off, right, exact=False) is None
    assert difference(right * np.nan, right, exact=False)
    assert difference(np.uint8([0]), np.uint8([255]), exact=False, codes_off=1)


def test_the_gpu_check_notices_a_wrong_cell(vulkan):
    from benchmarks.gpu import cells, check

    (add,), device = cells.exports("add", "float32"), device_named(vulkan)
    with np.errstate(all="ignore"):
        assert check._problem({"add": np.add}, add, device, 1001) is None
        assert "differs" in check._problem({"add": lambda a, b: a + b + 0}, add, device, 1001)  # only in -0 + -0


@pytest.mark.exhaustive
def test_the_gpu_check_runs_without_the_compiler(vulkan, run_module, tmp_path):
    run_module("benchmarks.gpu", "build", tmp_path, "--dtypes=float32", "--ops=add,exp", "-w=add", "-s=4K")
    command = [sys.executable, "-c", WITHOUT_THE_COMPILER, "check", tmp_path, "-s=1001"]
    assert "2 cells right, 0 wrong" in subprocess.check_output(command, cwd=ROOT, text=True)
    run_module("benchmarks.gpu", "bench", tmp_path, "--rounds=1")
    results = json.loads((tmp_path / "bench.json").read_text())
    assert {"eltc dynamic", "eltc fixed"} <= set(results["seconds"]["add"])


@pytest.mark.exhaustive
def test_shaders_keep_their_limits_on_amds_instructions():
    command = [sys.executable, "-m", "benchmarks.gpu", "count"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).count("| met ") == 15


@pytest.mark.exhaustive
def test_the_modelled_section_traces_checks_and_prices_a_kernel(run_module, tmp_path):
    run_module("benchmarks", "--sections", "modelled", "-w", "float16_multiply", "-s", "2K", "-t", "1", "-o", tmp_path)
    (record,) = json.loads((tmp_path / "results.json").read_text())["measurements"]
    if record["left_out"]:
        pytest.skip(str(record["left_out"]))
    # No core multiplies more than four vectors in a cycle, and 64 elements are at least four.
    assert len(record["cycles"]) == 4 and all(1 <= cycles < 1000 for cycles in record["cycles"].values())
    assert "Modelled speed over XNNPACK's" in (tmp_path / "results.md").read_text(encoding="utf-8")
