"""Files that eltc replaces, and paths and processors that are not like the developer's."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eltc
from eltc.cli import main
from eltc.compiler import iree, tools
from eltc.runtime.cpu import processor
from support.paths import DATA
from support.scripts import run_script

RELEASED = DATA / "format1"


@pytest.fixture(scope="module")
def module():
    return eltc.compile(eltc.negative.export("float32[n]"))


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode(module, tmp_path, mode):
    (path := tmp_path / "f.vmfb").touch()
    path.chmod(mode)
    module.save(path)
    assert path.stat().st_mode & 0o777 == mode and list(eltc.load(path)) == ["negative"]


def test_a_kill_during_the_write_leaves_the_old_file(module, tmp_path):
    module.save(path := tmp_path / "f.vmfb")
    code = """if True:
        import eltc, resource, signal, sys
        module = eltc.load(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel kills the process at its 1,000th byte
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0)), resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        module.save(sys.argv[1])
    """
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-B", "-c", code, path]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == before and list(eltc.load(tmp_path)) == ["negative"]


def test_no_command_writes_over_its_source(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module.save("f.vmfb"), np.save("a.npy", np.ones(3, "f4")), os.link("f.vmfb", "link.npy")
    Path("k.py").write_text("import eltc\nf = eltc.abs.export('int8[n]')\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in ("run f.vmfb a.npy -o f.vmfb", "run . a.npy -o link.npy", "emit k.py -o ./k.py"):
        with pytest.raises(SystemExit):
            monkeypatch.setattr(sys, "argv", ["eltc", *command.split()])
            main()
        assert {path: path.read_bytes() for path in before} == before


@pytest.mark.exhaustive
def test_an_upper_case_suffix(tmp_path):
    path = tmp_path / "F.VMFB"
    subprocess.run([sys.executable, "-m", "eltc", "build", "--ops", "abs", "-o", path], check=True, capture_output=True)
    assert path.is_file() and list(eltc.load(tmp_path)) == ["abs_float32"]


def test_paths_that_a_shell_would_split(tmp_path, monkeypatch):
    folder = tmp_path / "my $(files) 'é'; \"x\""
    (folder / "_mlir_libs").mkdir(parents=True)
    for tool in ("iree-compile", "iree-opt", "iree-lld"):
        (folder / "_mlir_libs" / tool).symlink_to(iree.executable().with_name(tool))
    iree.version()
    monkeypatch.setattr(tools, "_package", lambda: folder)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    for variable in ("TMPDIR", "ELTC_CACHE_DIR"):
        monkeypatch.setenv(variable, str(folder))
    assert eltc.compile(eltc.abs.export("int8[n]"))["abs"](np.int8([-3])) == 3
    assert eltc.jit(lambda x: x * 77 - 5)(np.int32([3])) == 226
    assert {path.suffix for path in folder.iterdir()} == {"", ".bin"}  # the tools, and the cache's entries


@pytest.mark.exhaustive
def test_a_fork_does_not_hold_up_a_compile(tmp_path):
    script = """
        import subprocess, threading, time
        starting, start = threading.Event(), subprocess._fork_exec
        def slowly(*args):  # the pipes are open by now
            starting.set(), time.sleep(0.3)
            return start(*args)
        subprocess._fork_exec = slowly
        thread = threading.Thread(target=eltc.negative, args=[x[:9]])
        thread.start(), starting.wait()
        read, write = os.pipe()
        if os.fork() == 0:
            os.close(write), os.read(read, 1), os._exit(0)
        thread.join(60)
        print(thread.is_alive())
    """
    assert run_script(tmp_path, script, ELTC_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="ignore") == "False\n"


def test_bmi2_is_needed_only_by_released_builds(monkeypatch):
    monkeypatch.setitem(processor._reported(), "BMI2", False)
    with pytest.raises(eltc.ArtifactError, match=r"bmi2|architecture"):
        eltc.load(RELEASED / "model.x86-64-v3.vmfb")
    assert "-bmi2" in eltc.left_shift.mlir(np.ones(9, "i4"), 1, target="x86-64-v3")


def test_the_architecture_is_that_of_the_process(monkeypatch):
    own = processor.architecture()
    monkeypatch.setattr("platform.machine", lambda: "ARM64" if own == "x86_64" else "AMD64")
    assert processor.architecture() == own
    monkeypatch.setattr(sys, "maxsize", 2**31 - 1)
    assert "32-bit" in processor.why_unsupported(own, ())
