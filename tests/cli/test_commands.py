"""The command line. Tests share their builds, since each compile takes about a second."""

import contextlib
import json
import os
import runpy
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import eltc
from eltc.base import dtypes
from eltc.cli import main, npy, op_exports, samples
from eltc.cli.comparison import Expectation
from eltc.graph import reference
from eltc.ops import OPS
from eltc.runtime import vulkan as vulkan_runtime
from eltc.runtime.cpu import processor
from eltc.runtime.cpu.device import CpuDevice
from support.paths import ROOT

FOREIGN = "aarch64" if processor.architecture() != "aarch64" else "x86-64-v3"
KERNELS = """
import eltc
from kernel_constants import OFFSET

print("this is not MLIR")

@eltc.jit
def affine(x, scale, n):
    return x * scale + n + OFFSET, x > 0

first = affine.export("float32[...]", "float", "int")
again = [first]
casts = {
    "narrow": [
        eltc.jit(lambda x, y, z: (z.astype("float32") + y.astype("float32") + x, y, x)).export(
            "bfloat16[n]", "float8_e5m2[n]", "int4[n]", name="narrow"
        )
    ]
}

if __name__ == "__main__":
    raise SystemExit("the file ran as a script")
"""
ADD = "-e 'a + b' --arg 'a:float32[n]' --arg 'b:float32[n]'"


def cli(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(line):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code != 0
    assert result.stderr.count("Error: ") >= 1
    return result.stderr


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "kernel_constants.py").write_text("OFFSET = 1")
    with contextlib.chdir(folder):
        cli(f"build kernels.py -t cpu -t llvm-cpu -t {FOREIGN} -j 2 -o dist")
    return folder


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dist(project):
    Path("dist").symlink_to(project / "dist")
    np.save("x.npy", np.ones(3, np.float32))


def test_build_writes_one_file_for_each_target(project):
    names = {path.name for path in (project / "dist").iterdir()}
    assert names == {"kernels.cpu.vmfb", f"kernels.{FOREIGN}.vmfb"}
    assert list(eltc.load(project / "dist")) == ["affine", "narrow"]


def test_build_and_run_an_expression():
    line = "build -e 'clip(a - b, 0, 6)' --arg 'b:float32[n]' --arg 'a: float32[n]' --name net/f --fast"
    assert cli(f"{line} -o '[red]/:smile:'").stdout == "[red]/:smile:/net_f.cpu.vmfb\n"
    cli(f"{line} -o one.vmfb")
    assert Path("one.vmfb").read_bytes() == Path("[red]/:smile:/net_f.cpu.vmfb").read_bytes()
    assert "net/f(b: float32[n], a: float32[n]) -> float32[n] (fast)" in cli("inspect one.vmfb").stdout
    np.save("b.npy", np.float32([1, 1, 1]))
    np.save("a.npy", np.float32([0, 3, 9]))
    cli("run one.vmfb b.npy a.npy -o a.npy")
    assert np.load("a.npy").tolist() == [0, 2, 6]
    assert cli("run one.vmfb b.npy a.npy").stdout == "array([0., 1., 5.], dtype=float32)\n"


def test_build_ops():
    result = cli("build --ops negative,invert --dtype float32 --dtype int32")
    assert "invert_float32" in result.stderr
    assert list(eltc.load("ops.cpu.vmfb")) == ["negative_float32", "negative_int32", "invert_int32"]


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_op_has_an_export_and_sample_arguments(dtype):
    exports = op_exports.exports(["all"], [dtype.name])
    wanted = {f"{op.name}_{dtype}" for op in OPS.values() if dtype in op.rule.accepts and op.traits.public}
    assert {export.name for export in exports} == wanted
    for export in exports:
        reference.evaluate(export._graph, samples.arguments(export, dict.fromkeys(["...", *"mnhwc"], 3), 0))


def test_all_ops_leaves_out_what_a_target_lacks(monkeypatch):
    monkeypatch.setattr(op_exports, "public_ops", lambda: {name: OPS[name] for name in ("add", "fma")})
    result = cli("emit --ops all --dtype float64 -t x86-64-v2")
    assert "add_float64" in result.stdout
    assert "fma_float64" in result.stderr
    assert "fma" in refusal("emit --ops add,fma --dtype float64 -t x86-64-v2")


def test_emit_prints_only_mlir(project, compilations):
    text = cli(f"emit {project}/kernels.py -t vulkan").stdout
    assert "affine" in text
    assert "this is not MLIR" not in text
    cli(f"emit {project}/kernels.py -t vulkan -o out/k.mlir")
    assert Path("out/k.mlir").read_text() == text
    assert not compilations


def test_the_default_target_is_the_environments(monkeypatch):
    expected = cli(f"emit {ADD} -t vulkan").stdout
    monkeypatch.setenv("ELTC_TARGET", "vulkan")
    assert cli(f"emit {ADD}").stdout == expected


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
        np.arange(-2, 3).astype(">f4"),
        np.array(3, np.float32),
        np.zeros((0, 2), np.float32),
    ],
    ids=["fortran", "big-endian", "0-d", "empty"],
)
def test_run_reads_arrays_as_numpy_saves_them(dist, x):
    np.save("x.npy", x)
    cli("run dist x.npy -2.5e-1 -3 --function affine -o y.npy -o mask")
    np.testing.assert_array_equal(np.load("y.npy"), x * -0.25 - 2, strict=True)
    np.testing.assert_array_equal(np.load("mask"), x > 0, strict=True)


def test_run_reads_and_writes_types_that_npy_has_no_name_for(dist):
    for name, dtype in zip("xyz", (dtypes.BF16, dtypes.E5M2, dtypes.I4)):
        np.save(name, np.array([1, -2, 3]).astype(dtype))
    cli("run dist --function narrow x.npy y.npy z.npy -o sum.npy -o y2.npy -o x2.npy")
    assert np.load("sum.npy").tolist() == [3, -6, 9]
    assert np.load("y2.npy").view(dtypes.E5M2).tolist() == [1, -2, 3]
    assert npy.read(Path("x2.npy"), dtypes.BF16).tolist() == [1, -2, 3]
    assert "float8_e5m2" in refusal("run dist --function narrow x.npy y.npy y.npy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dist x.npy", "--function with one of: affine, narrow"),
        ("dist --function nope", "the module has affine, narrow"),
        ("dist --function affine x.npy", "takes 3 arguments; got 1"),
        ("dist --function affine x.npy 1 1 -o y.npy", "one -o for each result"),
        ("dist --function affine x.npy 1 1 -o y.npy -o ./y.npy", "the same file"),
        ("dist --function affine x.npy 1 1 -o y.npy -o x.npy/z.npy", "cannot write x.npy/z.npy"),
        ("dist --function affine x.npy 1 1 --bogus", "No such option"),
        ("dist --function affine x.npy one 1", "accepted: a number"),
        ("dist --function affine x.npy 1 1.5", "accepted: a Python int"),
        ("dist --function affine 1 1 1", "accepted: a .npy file"),
        ("dist --function affine [b].npy 1 1", "[b].npy: No such file"),
        ("dist --function affine dist 1 1", "Is a directory"),
        ("dist --function affine doubles.npy 1 1", "got float64"),
        ("dist --function affine objects.npy 1 1", "Python objects"),
        ("dist --function affine short.npy 1 1", "cannot read short.npy"),
        ("dist --function affine zip.npz 1 1", "not a .npy file"),
        ("dist -t riscv64", "no build for target riscv64"),
        (f"dist/kernels.{FOREIGN}.vmfb", "cannot run here"),
        ("x.npy", "not an eltc artifact"),
    ],
)
def test_run_refuses(dist, arguments, message):
    np.save("doubles.npy", np.ones(3))
    np.save("objects.npy", np.array([None]))
    np.savez("zip.npz", np.ones(3))
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    before = set(Path().iterdir())
    assert message in refusal(f"run {arguments}")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build", "give one of"),
        (f"build {ADD} --ops add", "give one of"),
        ("build missing.py", "does not exist"),
        ("build notes.txt", "neither a .py nor a .onnx"),
        ("build -e 'a +'", "invalid syntax"),
        ("build -e 'a + b' --arg 'a:float32[n]'", "--arg 'b:float32[n]'"),
        ("build -e a --arg a", "NAME:SIGNATURE"),
        ("build -e a --arg class:int", "NAME:SIGNATURE"),
        ("build -e a --arg a:float32", "not a signature"),
        ("build -e a --arg a:int --arg a:int", "twice"),
        (f"build {ADD} --name 'a b'", "not a name"),
        (f"build {ADD} -t '[/bold]'", "unknown target '[/bold]'"),
        (f"build {ADD} -t cpu -t cpu.toml", "two different targets are named cpu"),
        (f"build {ADD} -o notes.txt", "not a folder"),
        (f"build {ADD} -t cpu -t vulkan -o f.vmfb", "need a folder"),
        (f"build {ADD} --dtype int8", "goes with --ops"),
        (f"build {ADD} --inputs x", ".onnx"),
        ("build --ops add --arg a:int", "goes with -e"),
        ("build --ops jit", "no op 'jit'"),
        ("build --ops add --dtype complex64", "no complex numbers"),
        ("build --ops invert", "accepted: bool, int8"),
        ("build --ops add --dtype float64 -t vulkan-mali -t cpu -j 2 -o dist", "float64"),
        (f"emit {ADD} -t cpu -t vulkan", "one target"),
        (f"sweep {ADD} --dim m=3", "the names are: n"),
        ("sweep --ops add --dtype float64 -t vulkan-mali", "no target supports"),
        ("inspect notes.txt", "not an eltc artifact"),
        ("inspect .", "no .vmfb file"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(arguments, message):
    Path("notes.txt").write_text("text")
    Path("cpu.toml").write_text('[cpu]\narchitecture = "aarch64"')
    assert message in refusal(arguments)
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "k.py has no exports"),
        ("x = 1\ndef f(:", "k.py:2: SyntaxError"),
        ("\nimport not_installed", "k.py:2: ModuleNotFoundError"),
        ("import sys\nsys.exit(0)", "k.py:2: SystemExit"),
        ("import eltc\ndef f(x):\n  return x.sort()\neltc.jit(f).export('int8[n]')", "k.py:3: TraceError"),
        ("import eltc\nall = [eltc.abs.export(s) for s in ('int8[n]', 'int16[n]')]", "named 'abs'"),
    ],
)
def test_mistakes_in_a_python_file(text, message):
    Path("k.py").write_text(text)
    assert message in refusal("build k.py")


def test_inspect(dist):
    text = cli("inspect dist").stdout
    assert "affine(x: float32[...], scale: float, n: int) -> float32[...], bool[...]" in text
    assert "no: it is built for" in text
    summary = json.loads(cli("inspect dist/kernels.cpu.vmfb --json").stdout)
    assert (summary["target"], summary["eltc"], summary["runs_here"]) == ("cpu", eltc.__version__, True)
    assert len(json.loads(cli("inspect dist --json").stdout)) == 2


def test_run_and_inspect_work_without_the_compilers_side(dist):
    script = """
import runpy, sys
for name in ("jinja2", "msgspec", "platformdirs", "iree.compiler", "eltc.lowering", "eltc.compiler"):
    sys.modules[name] = None
for line in ("inspect dist", "run dist --function affine x.npy 1 1", "emit --ops add"):
    sys.argv[1:] = line.split()
    try:
        runpy.run_module("eltc", run_name="__main__")
    except SystemExit as exit:
        print("status", exit.code)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert [line[-1] for line in result.stdout.splitlines() if line.startswith("status")] == ["0", "0", "1"]
    assert "needs the package" in result.stderr


@pytest.mark.parametrize("package", ["click", "rich"])
def test_a_missing_package_of_the_command_line_is_named(package):
    script = f"import sys; sys.modules[{package!r}] = None; from eltc.__main__ import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "targets"], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert f"needs the package {package}" in result.stderr


def test_sweep_runs_what_it_can(project, vulkan):
    line = f"sweep {project}/kernels.py -t cpu -t {FOREIGN} -t vulkan --json -o kept"
    reports = json.loads(cli(line).stdout)
    assert [report["status"] for report in reports] == ["ok", "built", "ok"]
    assert reports[0]["exact"] == ["affine", "narrow"]
    assert len(list(Path("kept").iterdir())) == 3


def test_sweep_allows_for_inexact_ops():
    text = cli("sweep -e 'exp(x) - 1, quantize(sigmoid(x), 0.001)' --arg 'x:float32[n]' -t cpu").stdout
    assert "1 within tolerance" in text


def test_sweep_allows_for_errors_that_do_not_cancel():
    assert "1 within tolerance" in cli("sweep --ops softmax -t cpu").stdout


def test_sweep_runs_what_a_lesser_device_can(vulkan, monkeypatch):
    devices = [device._replace(features=()) for device in vulkan_runtime.available()]
    monkeypatch.setattr(vulkan_runtime.discovery, "available", lambda: devices)
    assert "1 exact, 1 unsupported" in cli("sweep --ops add,fma -t vulkan").stdout
    assert "no target supports" in cli("sweep --ops add --dtype float64 -t vulkan", status=1).output


def test_sweep_fails_on_a_mismatch(project, monkeypatch):
    evaluate = reference.evaluate
    monkeypatch.setattr(reference, "evaluate", lambda *args: [np.flip(x) for x in evaluate(*args)])
    assert "cpu, affine: result 0 differs in" in cli(f"sweep {project}/kernels.py -t cpu", status=1).stdout


@pytest.mark.parametrize(
    ("function", "fast", "steps", "accepted"),
    [
        (eltc.square, False, 0, True),
        (eltc.square, False, 1, False),
        (eltc.square, True, 1, True),
        (eltc.exp, False, 2, True),
        (eltc.exp, False, 5, False),
        (lambda x: eltc.exp(x / 1024) - 1, False, 500, True),
    ],
)
def test_the_tolerance_follows_the_ops(function, fast, steps, accepted):
    graph, x = eltc.jit(function).export("float32[n]", name="f")._graph, np.float32([0.3, 0.7, 1.1])
    off = (reference.evaluate(graph, [x])[0].view(np.int32) + steps).view(np.float32)
    assert (Expectation(graph, [x], fast=fast, device=CpuDevice()).mismatch([off]) is None) == accepted


@pytest.mark.parametrize(
    ("x", "wrong"),
    [
        (np.float32([0]), -0.0),
        (np.float32([np.nan]), 1),
        (np.float32([1]), np.nan),
        (np.int64([2**62]), 2**62 + 1),
    ],
)
def test_exact_means_the_same_bits(x, wrong):
    expected = Expectation(eltc.identity.export(f"{x.dtype}[n]")._graph, [x], fast=False, device=CpuDevice())
    assert expected.mismatch([x]) is None
    assert expected.mismatch([np.array([wrong], x.dtype)])


def test_samples_meet_the_conditions_on_sizes():
    export = eltc.dequantize.export("int4[m,n]", "float32[m,blocks]", axis=1, block_size=32)
    q, scale = samples.arguments(export, {"n": 100}, 0)
    assert (q.shape[1], scale.shape[1]) == (100, 4)


def test_an_onnx_model_is_cut_by_tensor_names():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        net (float[n] x, float[n] y) => (float[n] z) { s = Hardmax(x)  t = Add(s, y)  z = Relu(t) }
    """)
    onnx.save(model, "model.onnx")
    assert "Hardmax" in refusal("build model.onnx")
    assert cli("build model.onnx --inputs s,y --outputs t --outputs z").stdout == "model.cpu.vmfb\n"
    assert "1 exact" in cli("sweep model.onnx --inputs s,y --outputs t,z -t cpu").stdout


def test_ops():
    listed = json.loads(cli("ops --json").stdout)
    assert {op["name"] for op in listed} == set(OPS) & set(dir(eltc))
    assert len(cli("ops").stdout.splitlines()) == len(listed) + 1


def test_the_generated_files_are_current():
    for path, write in runpy.run_path(str(ROOT / "tools" / "write_op_files.py"))["FILES"].items():
        assert (ROOT / path).read_text(encoding="utf-8") == write(), "run tools/write_op_files.py"


def test_inspect_lists_the_regions_of_a_model_largest_first():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        net (float[n,2] x, float[2,2] w) => (float[n,2] z) <float two = {2}> {
            a = Mul(x, two)  b = MatMul(a, w)  c = Add(a, b)  half = Reciprocal(two)  d = Mul(c, half)  z = Softmax(d)
        }""")
    onnx.save(model, "model.onnx")
    heading, _, operators, flags, _, *second = cli("inspect model.onnx").stdout.splitlines()
    assert (heading, operators) == ("model.onnx: eltc can fuse 4 of 6 nodes, in 2 regions", "1. Add, Mul, Softmax")
    assert (flags.strip(), second) == ("--inputs=a,b --outputs=z", ["2. Mul", "   --inputs=x --outputs=a"])
    assert cli(f"build model.onnx {flags}").stdout == "model.cpu.vmfb\n"
    assert [region["nodes"] for region in json.loads(cli("inspect model.onnx --json").stdout)] == [3, 1]


def test_targets(vulkan):
    listed = json.loads(cli("targets --json").stdout)
    runs = {target["name"]: target["runs_here"] for target in listed["targets"]}
    assert (runs["cpu"], runs["vulkan"], runs[FOREIGN]) == (True, True, False)
    assert sum(device["preferred"] for device in listed["devices"]) == 1
    assert listed["devices"][0]["name"] in cli("targets").stdout


def test_targets_lists_float_controls_apart_from_types(vulkan, monkeypatch):
    device = vulkan_runtime.available()[0]._replace(features=("int64", "subnormals"))
    monkeypatch.setattr(vulkan_runtime, "available", lambda: [device])
    assert "  types: int32, float32, int64\n  float controls: subnormals\n" in cli("targets").stdout


def test_the_help_cuts_no_summary_short():
    assert "..." not in cli("--help").stdout.split("Commands:")[1]


def test_targets_without_a_device(monkeypatch):
    monkeypatch.setattr(vulkan_runtime, "available", list)
    assert "There is no Vulkan device" in cli("targets").stdout


def test_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELTC_CACHE_DIR", str(tmp_path))
    Path("0" * 64 + ".bin").write_bytes(bytes(10))
    Path("mine.txt").touch()
    assert json.loads(cli("cache --json").stdout)["bytes"] == 10
    assert str(tmp_path) in cli("cache show").stdout
    assert json.loads(cli("cache clear --json").stdout)["entries"] == 0
    assert Path("mine.txt").exists()


@pytest.mark.parametrize(
    ("targets", "send", "number"),
    [(1, os.killpg, signal.SIGINT), (2, os.kill, signal.SIGTERM)],
)
@pytest.mark.exhaustive(targets=2)
def test_an_interrupt_leaves_no_process_or_file(tmp_path, targets, send, number):
    compiler = tmp_path / "endless-compiler"
    compiler.write_text(f"#!/bin/sh\n: > {tmp_path}/started.$$\nexec sleep 60\n")
    compiler.chmod(0o755)
    Path("scratch").mkdir()
    script = (
        "import pathlib, signal, eltc.cli, eltc.compiler.iree;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"eltc.compiler.iree.executable = lambda: pathlib.Path({str(compiler)!r}); eltc.cli.main()"
    )
    line = f"build {ADD} -o scratch/dist -j 2 -t cpu" + " -t vulkan" * (targets - 1)
    process = subprocess.Popen(
        [sys.executable, "-c", script, *shlex.split(line)],
        env={**os.environ, "ELTC_CACHE_DIR": "scratch/cache", "TMPDIR": str(tmp_path / "scratch")},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    while len(list(Path().glob("started.*"))) < targets and process.poll() is None:
        time.sleep(0.05)
    send(process.pid, number)
    assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 128 + number
    assert not list(Path("scratch").iterdir())
    with pytest.raises(ProcessLookupError):
        for _ in range(200):  # a child that died before it was registered is left for init to reap
            os.killpg(process.pid, 0)
            time.sleep(0.05)


@pytest.mark.parametrize("then", ["time.sleep(60)", "pass"])
def test_an_interrupt_inside_a_finalizer_is_not_lost(then):
    script = f"""
import signal, time, weakref
from eltc.cli.signals import exiting_cleanly
with exiting_cleanly():
    weakref.finalize(set(), lambda: (signal.raise_signal(signal.SIGTERM), time.sleep(60)))
    {then}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30, check=False)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, b"")
