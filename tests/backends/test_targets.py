"""Target files, and every op on every target."""

import re

import numpy as np
import pytest

import eltc
from eltc.backends import targets
from eltc.backends.cpu.flags import UNUSED_LIBRARY_FUNCTIONS
from eltc.base import dtypes
from eltc.compiler import iree
from eltc.ops import OPS
from eltc.runtime.devices import why_unsupported
from support import matrix
from support.arrays import check, operands
from support.compiling import run_iree_compile

# The op matrix runs the other two on every type.
OTHERS = [name for name in targets.names() if name not in ("cpu", "vulkan")]


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.exhaustive
def test_every_op_compiles_and_is_right_where_it_runs(name):
    exports, calls = matrix.portable_exports(targets.resolve(name)[0])
    module = eltc.compile(*exports, target=name)
    assert list(module) == list(calls)
    if why_unsupported(module._artifact.manifest.requires) is None:
        for function, (inputs, verify) in calls.items():
            verify(module[function](*inputs))


def test_every_op_is_in_those_exports():
    exports, _ = matrix.portable_exports(targets.resolve("x86-64-v3")[0])
    used = {node.label for export in exports for node in export._graph.nodes}
    assert used >= {op.name for op in OPS.values() if op.traits.public} - {"softmax"}  # which is max, exp and sum


def test_fma_is_refused_where_it_would_round_twice():
    for name in ("x86-64-v2", "vulkan"):
        with pytest.raises(eltc.TargetError, match="use multiply_add"):
            eltc.compile(eltc.fma.export(*["float64[n]"] * 3), target=name)


TEXT = '[cpu]\narchitecture = "x86_64"\nfeatures = ["avx2"]\n'


@pytest.mark.parametrize("data", [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode()])
def test_a_users_own_file(tmp_path, data):
    (path := tmp_path / "my server.toml").write_bytes(data)
    target, _ = targets.resolve(path)
    assert (target.name, target.cpu.features) == ("my server", ("sse4.2", "avx", "avx2"))


def test_a_users_own_file_runs(tmp_path, vulkan):
    (path := tmp_path / "small.toml").write_text("[vulkan]\nworkgroup_size = 32\nmax_bindings = 8\n")
    check(eltc.add_n, *operands([dtypes.I32] * 12), target=str(path))
    with pytest.raises(eltc.TargetError, match="negative needs int64, but target small lacks int64"):
        eltc.negative(np.zeros(3, "i8"), target=path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TEXT.replace("features", "feature").encode(), "unknown field `feature`"),
        (
            TEXT.replace("avx2", "avx2 --flag").encode(),
            r"`cpu.features` has 'avx2 --flag'; accepted: sse4\.2",
        ),
        (TEXT.replace("x86_64", "mips").encode(), "`cpu.architecture`"),
        (b"[cpu]\n", "`architecture`"),
        (b"[vulkan]\nworkgroup_size = 100\n", "`vulkan.workgroup_size`"),
        (b"", r"either a \[cpu\] or a \[vulkan\]"),
        (b"format = 2\n" + TEXT.encode(), "`format` is 2"),
        (b"[cpu", "target file"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"#" * 100_000, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_the_cause(tmp_path, data, message):
    (path := tmp_path / "bad.toml").write_bytes(data)
    with pytest.raises(eltc.TargetError, match=message):
        targets.resolve(path)


def test_only_the_unused_parts_of_irees_library_are_left_unoptimized(tmp_path):
    x = np.ones(100, "float32")
    mlir = eltc.power.with_options(target="x86-64-v2").mlir(x, x)
    run_iree_compile(mlir, targets.resolve("x86-64-v2")[0], f"--iree-hal-dump-executable-intermediates-to={tmp_path}")
    code = next(tmp_path.glob("*.optimized.ll")).read_text()
    assert set(re.findall(r"optnone.*\ndefine .*?@(\w+)\(", code)) == set(UNUSED_LIBRARY_FUNCTIONS)


def test_wrong_mlir_is_still_refused(monkeypatch, tmp_path):
    render = iree.render
    monkeypatch.setenv("ELTC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(iree, "render", lambda module: render(module).replace("arith.addf", "arith.addi"))
    with pytest.raises(eltc.CompileError, match=r"'arith\.addi' op operand"):
        eltc.compile(eltc.add.export("float32[n]", "float32[n]"))
