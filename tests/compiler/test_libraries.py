"""A call's CPU code is compiled straight to libraries, and its .vmfb only where IREE's runtime needs one."""

import io
import sys
import zipfile

import numpy as np
import pytest

import eltc
from eltc.compiler import iree, libraries
from eltc.lowering.emit import render


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ELTC_CACHE_DIR", str(tmp_path / "cache"))


def test_the_bytecode_is_built_only_for_irees_runtime(native, monkeypatch):
    runs, run = [], iree._run
    monkeypatch.setattr(iree, "_run", lambda *args: runs.append(None) or run(*args))
    x = np.arange(100, dtype="int32")

    def formula(x):
        return (x * 19 ^ 1234) - 4321

    assert (eltc.jit(formula)(x) == formula(x)).all() and not runs
    monkeypatch.setenv("ELTC_EXECUTOR", "iree")
    assert (eltc.jit(formula)(x) == formula(x)).all() and len(runs) == 1


def test_dispatches_are_shared_out_among_compilers(native, monkeypatch):
    built, build = [], libraries.build
    monkeypatch.setattr(libraries, "build", lambda *args: built.append(build(*args)) or built[-1])
    monkeypatch.setattr(libraries, "_WORTH_A_PROCESS", 1)
    monkeypatch.setenv("ELTC_NUM_THREADS", "2")
    x = np.arange(6000, dtype="int32").reshape(60, 100)

    def formula(x):
        return x[:7].T * 23, x[:9].ravel() ^ 5, x[:11, ::2] - 29

    for found, expected in zip(eltc.jit(formula)(x), formula(x), strict=True):
        assert (found == expected).all()
    assert len(zipfile.ZipFile(io.BytesIO(*built)).namelist()) >= 2


def test_wrong_mlir_is_refused(native, monkeypatch):
    text = libraries.render_text
    monkeypatch.setattr(libraries, "render_text", lambda *a, **k: text(*a, **k).replace("arith.addf", "arith.addi"))
    with pytest.raises(eltc.CompileError, match=r"'arith\.addi' op operand"):
        eltc.jit(lambda x: x + x * x * x * x + x)(np.ones(9, "float32"))


def test_compiled_templates_are_kept_and_a_damaged_one_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "bytecode"))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def compiles():
        environment, seen = render._environment.__wrapped__(), []
        original = environment.compile
        environment.compile = lambda *args: seen.append(None) or original(*args)
        assert environment.get_template("common.mlir.j2").module.of("f32", 4) == "vector<4xf32>"
        return len(seen)

    assert (compiles(), compiles()) == (1, 0)
    (entry,) = tmp_path.rglob("*.jinja-*")
    entry.write_bytes(entry.read_bytes()[:20])
    assert (compiles(), compiles()) == (1, 0)
