"""Artifacts on other machines: without the compiler, on older x86 CPUs, and on Arm under qemu."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import eltc
from eltc.backends import targets
from eltc.base import dtypes
from support import matrix
from support.arrays import operands
from support.cpus import emulator, run_on_arm
from support.paths import DATA, ROOT

RELEASED = DATA / "format1"
CALL = """
import sys, eltc, numpy as np
module, x = eltc.load(sys.argv[1]), np.ones((2, 3), "f4")
print(module.target, module["bias"](x, x[0]).sum())
"""


def _install(folder, **environment):
    """A folder in which the wheel is unpacked."""
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return _install(tmp_path_factory.mktemp("wheel"))


def _executor_lines(site):
    code = "import eltc, numpy as np; x = np.ones(10**6); assert eltc.add(x, x).sum() == 2e6; eltc.add.explain(x, x)"
    commands = [sys.executable, "-c", code], [sys.executable, "-m", "eltc", "targets"]
    outputs = (
        subprocess.check_output(each, cwd=site, text=True, env=os.environ | {"COLUMNS": "200"}) for each in commands
    )
    return [line.partition("executor: ")[2] for text in outputs for line in text.splitlines() if "executor: " in line]


@pytest.mark.exhaustive
def test_the_wheel_has_the_launcher(installed, native):
    assert _executor_lines(installed) == ["native, because the C launcher is built"] * 2


def test_without_a_c_compiler_the_install_works_and_says_so(tmp_path):
    lines = _executor_lines(_install(tmp_path, CC="no-such-compiler"))
    assert len(lines) == 2 and all(line.startswith("iree, because") and "no C compiler" in line for line in lines)
    assert next(tmp_path.glob("*.whl")).name.endswith("-none-any.whl")


def test_the_wheel_has_its_templates_and_targets(installed):
    code = "import eltc; print(eltc.__file__, eltc.add([1], [2]), 'spirv' in eltc.abs.mlir(1, target='vulkan-mali'))"
    done = subprocess.run([sys.executable, "-c", code], cwd=installed, capture_output=True, text=True, check=True)
    assert done.stdout.split() == [str(installed / "eltc" / "__init__.py"), "[3]", "True"]


def test_load_needs_only_the_runtime(installed, tmp_path):
    """The interpreter sees no site-packages: only the wheel, and links to the three packages that it needs."""
    shutil.copytree(installed, tmp_path, dirs_exist_ok=True)
    (tmp_path / "iree").mkdir()
    for name in ("numpy", "ml_dtypes", "iree.runtime", "iree._runtime", "iree._runtime_libs"):
        folder = Path(importlib.util.find_spec(name).submodule_search_locations[0])
        (tmp_path / name.replace(".", "/")).symlink_to(folder)
    refused = "\ntry: eltc.add(x, x)\nexcept eltc.CompileError as error: print('pip install' in str(error))"
    done = subprocess.run(
        [sys.executable, "-S", "-c", CALL + refused, RELEASED], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout.split()[1:], done.stderr) == (["12.0", "True"], "")


@pytest.mark.parametrize(
    ("cpu", "best", "too_new"), [("Haswell", "x86-64-v3", "x86-64-v4"), ("Nehalem", "x86-64-v2", "x86-64-v3")]
)
@pytest.mark.exhaustive
def test_an_older_cpu_gets_the_best_build_that_it_runs(tmp_path, cpu, best, too_new):
    qemu = emulator("qemu-x86_64")
    for name in ("x86-64-v2", "x86-64-v3", "x86-64-v4"):
        eltc.compile(eltc.add.export("float32[n,3]", "float32[3]", name="bias"), target=name).save(
            tmp_path / f"{name}.vmfb"
        )
    refused = "\ntry: eltc.load(sys.argv[2])\nexcept eltc.ArtifactError as error: print('CPU features' in str(error))"
    command = [
        qemu,
        "-cpu",
        cpu,
        sys.executable,
        "-c",
        CALL + refused,
        tmp_path,
        tmp_path / f"{too_new}.vmfb",
    ]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == [
        best,
        "12.0",
        "True",
    ]


@pytest.mark.exhaustive
def test_every_op_on_aarch64(tmp_path):
    exports, calls = matrix.portable_exports(targets.resolve("aarch64")[0])
    module = eltc.compile(*exports, target="aarch64")
    for function, (inputs, verify) in calls.items():
        verify(run_on_arm(module, function, inputs, tmp_path))


@pytest.mark.parametrize("dtype", [dtypes.U8, dtypes.I64, dtypes.F16, dtypes.F64], ids=str)
@pytest.mark.exhaustive
def test_other_types_on_aarch64(tmp_path, dtype):
    names, inputs = matrix.ops_for(dtype, exact=True), operands([dtype] * 3)
    module = eltc.compile(matrix.kernel_of(names).export(*[f"{dtype}[n]"] * 3), target="aarch64")
    assert matrix.problems(names, run_on_arm(module, "ops", inputs, tmp_path), inputs) == {}
