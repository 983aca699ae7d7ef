"""Exports, modules, and the file that holds one."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import eltc
from eltc.api.building import lowered
from eltc.api.exports import from_source
from eltc.backends import targets
from eltc.runtime import artifact
from eltc.runtime.cpu import processor
from eltc.runtime.manifest import FORMAT, Requirements
from support.arrays import assert_same, ordinary
from support.compiling import run_iree_compile
from support.paths import DATA, TESTS
from support.released import CALLS, EXPORTS, FORMAT_2_CALLS, preprocess

rng = np.random.default_rng(0)
RELEASED = DATA / "format1"
A = ordinary(rng, "float32", (4, 5, 3))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.vmfb"
    eltc.compile(*EXPORTS).save(path)
    return path


def assert_works(module, calls=CALLS):
    assert list(module) == list(calls)
    for name, (kernel, args) in calls.items():
        assert_same(module[name](*args), kernel.reference(*args))


def test_save_and_load(tmp_path, target):
    eltc.compile(*EXPORTS, target=target).save(tmp_path / "m é.vmfb")
    assert_works(eltc.load(tmp_path / "m é.vmfb"))
    assert [path.name for path in tmp_path.iterdir()] == ["m é.vmfb"]


def test_dynamic_sizes_layouts_and_out(target):
    module = eltc.compile(*EXPORTS, target=target)
    for shape in [(3,), (0, 3), (1, 3), (2, 1, 700, 3)]:
        x = ordinary(rng, "float32", shape)
        assert_same(module["bias"](x, A[0, 0]), x + A[0, 0])
    transposed = np.asfortranarray(A.astype(">f4"))
    assert module["bias"](x2=A[0, 0], x1=transposed).flags.c_contiguous
    for out in (A.copy(), np.asfortranarray(A)):
        assert module["bias"](out, A[0, 0], out=out) is out
        assert_same(out, A + A[0, 0])
    assert_same(pickle.loads(pickle.dumps(module["bias"]))(A, A[0, 0]), A + A[0, 0])


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("bias", (A, A[0]), eltc.ShapeError, r"bias, x2: got shape \(5, 3\), accepted: float32\[3\]"),
        ("bias", (A.astype("f8"), A[0, 0]), eltc.DTypeError, "got float64"),
        ("bias", (A,), eltc.ArgumentError, "got 1 arguments"),
        ("net/add.0", (np.zeros(4, "u1"), np.zeros(1, "u1")), eltc.ShapeError, "n is already 4"),
        ("numbers", (np.zeros(4, "i1"), 300, 1.0), eltc.ArgumentError, "300 does not fit int8"),
        ("numbers", (np.zeros(4, "i1"), 1, -1.0), eltc.ArgumentError, "positive and finite"),
        ("numbers", (np.zeros(4, "i1"), 1.5, 1.0), eltc.DTypeError, "a Python int"),
        ("weights", (np.zeros((2, 32), "u1"), np.ones((2, 3), "f2")), eltc.ShapeError, "need shape"),
        ("missing", (), KeyError, "no function 'missing'"),
    ],
)
def test_a_function_refuses_what_its_signature_does(saved, name, args, error, message):
    with pytest.raises(error, match=message):
        eltc.load(saved)[name](*args)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eltc.abs.export("float32"), "not a signature"),
        (lambda: eltc.abs.export("float32[n,...]"), "not a dimension"),
        (lambda: eltc.abs.export("real[n]"), "not a supported type"),
        (lambda: eltc.add.export("float32[n]", "float32[m]"), "do not broadcast"),
        (lambda: eltc.abs.export("float32[n]", name='a"{'), "not a name"),
        (lambda: eltc.abs.export("float32[n]", name="__init"), "not a name"),
        (lambda: eltc.jit(lambda x: x).export("float32[n]"), "pass name="),
        (lambda: eltc.pack.export("int4[...]"), "give those axes names"),
        (lambda: eltc.jit(lambda x: x[..., ::-1]).export("int8[...]", name="f"), "give those axes names"),
        (lambda: eltc.transpose.export("int8[...,3]"), "give those axes names"),
        (lambda: eltc.compile(*[eltc.abs.export("float32[n]")] * 2), "2 exports are named 'abs'"),
        (lambda: eltc.compile(eltc.abs), "got a Kernel"),
        (lambda: eltc.compile(), "got nothing"),
    ],
)
def test_bad_exports(call, message):
    with pytest.raises(eltc.Error, match=message):
        call()


@pytest.mark.exhaustive
def test_the_same_input_builds_the_same_bytes(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("ELTC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    code = "import eltc, sys; from support.released import EXPORTS; eltc.compile(*EXPORTS).save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "again.vmfb"], cwd=TESTS, check=True)
    assert (tmp_path / "again.vmfb").read_bytes() == saved.read_bytes()


def _run_module(path, function, *inputs, device="local-sync"):
    tool = Path(sys.executable).with_name("iree-run-module")
    command = [
        tool,
        f"--module={path}",
        f"--device={device}",
        f"--function={function}",
        *(f"--input={x}" for x in inputs),
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_stock_iree_calls_functions_and_checks_shapes(tmp_path, target):
    exports = [export for export in EXPORTS if export.name in ("bias", "net/add.0", "weights")]
    exports.append(eltc.add.export("uint8[n]", "uint8[n]", name="bytes"))
    eltc.compile(*exports, target=target).save(path := tmp_path / "m.vmfb")
    device = "vulkan" if target == "vulkan" else "local-task"
    assert (
        "2x3xf32=[11 22 33][14 25 36]"
        in _run_module(path, "bias", "2x3xf32=1 2 3 4 5 6", "3xf32=10 20 30", device=device).stdout
    )
    assert _run_module(path, "net/add.0", "2xui8=1 2", "2xui8=3 4", device=device).returncode == 0
    ragged = _run_module(path, "bytes", "5xui8=1 2 3 4 5", "5xui8=9", device=device)  # it ends inside a word
    assert "5xui8=10 11 12 13 14" in ragged.stdout
    for function, inputs in [("net/add.0", ("4xui8=1", "3xui8=1")), ("weights", ("2x32xui8=1", "2x3xf16=1"))]:
        refused = _run_module(path, function, *inputs, device=device)
        assert refused.returncode > 0 and "shape" in refused.stderr


def test_the_manifest_is_plain_json_in_public_terms(saved):
    manifest = json.loads(zipfile.ZipFile(saved).read("eltc.json"))
    assert {"format", "eltc", "iree", "target", "requires", "checksum"} < set(manifest)
    pre = manifest["functions"][0]
    assert (pre["arguments"][0], pre["results"]) == ("uint8[h,w,3]", ["int8[3,h,w]"])
    assert [step["op"] for step in pre["graph"]["steps"] if "op" in step][-2:] == ["quantize", "relayout"]


def test_any_changed_or_missing_byte_is_an_error(saved, tmp_path):
    data, damaged = saved.read_bytes(), tmp_path / "damaged.vmfb"
    for at in [*range(0, len(data), 397), *range(len(data) - 260, len(data))]:
        for changed in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            damaged.write_bytes(changed)
            with pytest.raises(eltc.ArtifactError, match=r"truncated or altered|not an eltc artifact"):
                eltc.load(damaged)


def _repacked(path, destination, change=lambda bytecode: bytecode, **entries):
    """A sealed artifact with another manifest or other bytecode."""
    build = artifact.read(path)
    stream = io.BytesIO(build.data)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.start_dir = archive.filelist.pop().header_offset
        archive.comment = b""
    destination.write_bytes(artifact.pack(change(stream.getvalue()), build.manifest._replace(**entries)).data)
    return destination


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format": FORMAT + 1}, f"format {FORMAT + 1}.*newer eltc"),
        ({"requires": Requirements("riscv64", ())}, "riscv64 architecture"),
        ({"requires": Requirements("metal", ())}, "'metal' architecture, which this eltc does not know"),
        ({"requires": Requirements(processor.architecture(), ("amx",))}, "CPU features amx"),
    ],
)
def test_what_this_machine_cannot_run_is_refused(saved, tmp_path, entries, message):
    with pytest.raises(eltc.ArtifactError, match=message):
        eltc.load(_repacked(saved, tmp_path / "m.vmfb", **entries))


def test_a_missing_vulkan_feature_is_refused(saved, tmp_path, vulkan):
    with pytest.raises(eltc.ArtifactError, match="Vulkan features int128"):
        eltc.load(_repacked(saved, tmp_path / "m.vmfb", requires=Requirements("vulkan", ("int128",))))


def test_files_that_are_not_artifacts(tmp_path):
    target, _ = targets.resolve("cpu")
    (tmp_path / "foreign.vmfb").write_bytes(run_iree_compile(lowered(EXPORTS[1:2], target).mlir(), target))
    (tmp_path / "empty").mkdir()
    for name, message in [
        ("foreign.vmfb", "no manifest"),
        ("absent", "No such file"),
        ("empty", r"no \.vmfb"),
    ]:
        with pytest.raises(eltc.ArtifactError, match=message):
            eltc.load(tmp_path / name)


def _from_another_iree(path, destination, monkeypatch):
    """Its flatbuffer has another identifier, which IREE refuses as it does another major version."""
    monkeypatch.setattr(zipfile.ZipExtFile, "_update_crc", lambda *_: None)
    return _repacked(path, destination, lambda bytecode: bytecode.replace(b"IREE", b"IRE9", 1), iree="2.0")


def test_bytecode_from_another_iree_is_rebuilt_or_explained(saved, tmp_path, monkeypatch):
    old = _from_another_iree(saved, tmp_path / "old.vmfb", monkeypatch)
    with pytest.warns(UserWarning, match=r"built with IREE 2\.0.*rebuilt"):
        assert_works(eltc.load(old))
    monkeypatch.setitem(sys.modules, "eltc.api.building", None)
    with pytest.raises(eltc.ArtifactError, match="install eltc with its compiler"):
        eltc.load(old)


def test_released_files_still_open():
    """These files are never built again."""
    builds = {path.name: artifact.read(path) for path in RELEASED.glob("*.vmfb")}
    assert {build.manifest.format for build in builds.values()} == {1}
    assert_works(eltc.load(RELEASED))
    assert_works(eltc.compile(*(from_source(f.source) for f in builds["model.x86-64-v2.vmfb"].manifest.functions)))
    assert targets.resolve(RELEASED / "board.toml")[0].cpu.features == ("neon", "dotprod")
    assert targets.resolve(RELEASED / "phone.toml")[0].backend.max_bindings == 24


def test_released_files_of_format_2_still_open(target, executor):
    """These files are never built again."""
    folder = RELEASED.with_name("format2")
    assert {artifact.read(path).manifest.format for path in folder.glob("*.vmfb")} == {2}
    assert_works(eltc.load(folder, target=None if target == "cpu" else target), FORMAT_2_CALLS)
    assert targets.resolve(folder / "desktop.toml")[0].cpu.system == "windows"


@pytest.mark.exhaustive
def test_released_graphs_of_format_2_build_again():
    manifest = artifact.read(RELEASED.with_name("format2") / "model.x86-64-v2.vmfb").manifest
    assert_works(eltc.compile(*(from_source(f.source) for f in manifest.functions)), FORMAT_2_CALLS)


def test_a_folder_gives_the_cpu_build_first_or_the_one_named(vulkan, saved, tmp_path):
    assert eltc.load(RELEASED).target != "vulkan"
    assert_works(module := eltc.load(RELEASED, target="vulkan"))
    assert module.target == "vulkan"
    with pytest.raises(eltc.ArtifactError, match="no build for target riscv64; it has"):
        eltc.load(RELEASED, target="riscv64")
    (tmp_path / "a.vmfb").write_bytes(saved.read_bytes())
    eltc.compile(preprocess.export("uint8[h,w,3]", "float32[3]", "float32[3]")).save(tmp_path / "b.vmfb")
    with pytest.raises(eltc.ArtifactError, match="different modules"):
        eltc.load(tmp_path)


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    (path := tmp_path / "m.vmfb").write_text("old")

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", disk_full)
    with pytest.raises(eltc.ArtifactError, match="No space left"):
        eltc.load(saved).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.exhaustive(target="vulkan")
def test_keywords_constants_and_a_result_that_is_always_empty(target):
    keywords = eltc.jit(lambda x, *, gain, mode: (x * gain, x[:0]) if mode == "both" else x)
    exports = [
        keywords.export("float32[n,m]", gain="float32[]", mode="both", name="keywords"),
        eltc.quantize.export("float32[n]", "float32[]", 0, "uint8"),
    ]
    module = eltc.compile(*pickle.loads(pickle.dumps(exports)), target=target)
    assert_same(module["keywords"](A[0], gain=2.0), (A[0] * 2, A[0, :0]))
    assert module["quantize"](np.float32([3]), 0.5).tolist() == [6]
    with pytest.raises(eltc.ArgumentError, match="positive and finite"):
        module["quantize"](np.float32([3]), 0.0)


def test_a_constant_whose_bytes_are_all_equal(executor):
    sevens, x = np.full(4096, 7, "u1"), np.arange(4096).astype("u1")
    module = eltc.compile(eltc.jit(lambda x: x + sevens).export("uint8[4096]", name="f"))
    assert_same(module["f"](x), x + sevens)
