"""Threads, forks, pickles, memory and exits."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import eltc
from eltc.runtime.cpu.team import Team
from support.arrays import assert_same

PRELUDE = "import os, sys, numpy as np, eltc\nx = np.arange(8_000_000, dtype='f4')\n"


@eltc.jit
def affine(x, k):
    return x * k + 1


def run_script(tmp_path, body, **environment):
    """Its output. It must end with status 0 and a silent stderr."""
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(body))
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=240, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.exhaustive(target="vulkan")
def test_threads_share_a_kernel_from_its_first_call(compilations, target):
    kernel = eltc.jit(lambda x, k: x * k - 17, target=target)

    def work(k):
        for n in (16, 50_000, 2_000_000) * 5:
            x = np.arange(n, dtype="f4")
            assert np.array_equal(kernel(x, k), x * k - 17)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(compilations) <= 2  # small and streamed results may have their own code


def test_the_gil_is_released_while_a_kernel_runs():
    x, out = np.ones(30_000_000, "f4"), np.zeros(30_000_000, "f4")
    affine(x, 0.0, out=out)
    worker = threading.Thread(target=lambda: [affine(x, float(k), out=out) for k in range(1, 30)])
    worker.start()
    half_done = False
    while worker.is_alive() and not half_done:
        half_done = len(set(out[::1_000_000].tolist())) > 1
    worker.join()
    assert half_done


def test_kernels_pickle():
    x = np.arange(5, dtype="f4")
    assert pickle.loads(pickle.dumps(eltc.add)) is eltc.add
    assert pickle.loads(pickle.dumps(affine)) is affine
    quantized = eltc.quantized(affine, [None, None], eltc.Quant(0.5), lambda y: y - 2)
    for kernel in (affine.with_options(fast=True), eltc.jit(lambda a, k: affine(a, k) + x), quantized):
        copy = pickle.loads(pickle.dumps(kernel))
        assert copy._options == kernel._options
        assert_same(copy.reference(x, 2.0), kernel.reference(x, 2.0))


def test_fork_and_each_start_method(tmp_path):
    body = """
        import multiprocessing

        @eltc.jit
        def double(x):
            return x + x

        def work(kernel):
            return float(kernel(x)[-1] + kernel(x[:1_000_000])[0])

        if __name__ == "__main__":
            double(x), double(x[:1_000_000])
            if (child := os.fork()) == 0:
                sys.exit(int(work(double) != 2 * x[-1]))
            print(os.waitpid(child, 0)[1])
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.map(work, [double]))
    """
    assert run_script(tmp_path, body, ELTC_NUM_THREADS="2", PYTHONWARNINGS="ignore").split() == [
        "0",
        *["15999998.0"] * 3,
    ]


@pytest.mark.exhaustive
def test_vulkan_after_a_fork_and_at_exit(tmp_path, vulkan):
    body = """
        d = eltc.to_device(x)
        kept = eltc.add(d, d)
        eltc.synchronize()
        if (child := os.fork()) == 0:
            try:
                np.asarray(kept)
            except eltc.DeviceError as error:
                print("fork" in str(error), eltc.add(x, x, target="vulkan")[3], flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        queued = [eltc.add(d, d) for _ in range(5)]
    """
    assert run_script(tmp_path, body, PYTHONWARNINGS="ignore").split() == ["True", "6.0"]


def test_exit_with_an_idle_vulkan_device(tmp_path, vulkan):
    assert run_script(tmp_path, "print(eltc.to_device(x[:0]).shape)") == "(0,)\n"


@pytest.mark.exhaustive
def test_an_idle_device_takes_no_time_from_other_work(tmp_path, vulkan):
    body = """
        import time
        eltc.to_device(x[:1])
        time.sleep(0.5)
        threads = os.listdir("/proc/self/task")
        stats = [open(f"/proc/self/task/{t}/stat").read().rpartition(") ")[2].split() for t in threads]
        print(sum(fields[0] == "R" and int(fields[16]) < 15 for fields in stats))
    """
    assert int(run_script(tmp_path, body)) <= 1


@pytest.mark.exhaustive
def test_memory_stays_flat(tmp_path):
    body = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        def calls(lengths):
            for i, n in enumerate(lengths):
                eltc.multiply(x[:n], float(i))

        calls(range(2, 5000, 5))
        before = resident()
        calls([16, 5000] * 50_000)
        calls(range(2, 10_002))
        print(resident() - before)
    """
    assert int(run_script(tmp_path, body)) < 4 << 20


def test_the_thread_count(monkeypatch):
    large, small = np.zeros(8_000_000, "f4"), np.zeros(1000, "f4")
    monkeypatch.setenv("ELTC_NUM_THREADS", "3")
    assert "threads: 3" in affine.explain(large, 2.0) and "threads: 1" in affine.explain(small, 2.0)
    assert (eltc.jit(affine)(large, 2.0) == 1).all()
    monkeypatch.setenv("ELTC_NUM_THREADS", "many")
    with pytest.raises(eltc.ArgumentError, match="ELTC_NUM_THREADS is 'many'"):
        eltc.jit(affine)(large, 2.0)


def _compilers_of(parent):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, name, _, ppid = status.read_text().split()[:4]
            found += [int(pid)] * (name == "(iree-compile)" and ppid == str(parent))
    return found


def test_ctrl_c_during_a_compile_leaves_nothing(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    environment = os.environ | {"ELTC_CACHE_DIR": str(scratch), "TMPDIR": str(scratch)}
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + PRELUDE + "eltc.tan(x)"
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE) as process:
        while not (compilers := _compilers_of(process.pid)):
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert not Path(f"/proc/{compilers[0]}").exists() and not list(scratch.iterdir())


@pytest.mark.parametrize("threads", [2, 3])
def test_a_team_shares_a_short_call(monkeypatch, threads):
    monkeypatch.setenv("ELTC_NUM_THREADS", str(threads))
    kernel, built = eltc.jit(affine), eltc.compile(affine.export("float32[n,3]", "float32[3]"))["affine"]
    for shape in [(1_000_003,), (333_337, 3), (101, 9001)]:
        x = np.arange(np.prod(shape), dtype="f4").reshape(shape)
        k, right = x[1].copy(), x * x[1] + 1
        assert_same(kernel(x, k), right)
        if shape[-1] == 3:
            assert_same(built(x, k), right)
        assert_same(kernel(x, k, out=x), right)
    assert sum(thread.name == "eltc" for thread in threading.enumerate()) >= threads - 1


@pytest.mark.parametrize("failing", [0, 1])
def test_a_team_outlasts_an_interrupt_and_no_part_outlasts_the_call(failing):
    team, started, finished = Team(2), threading.Event(), []

    def invoke(error, part, _):
        if part:
            started.set()
            time.sleep(0.05)
        started.wait()
        finished.append(part)
        if error and part == failing:
            raise error

    error = RuntimeError if failing else KeyboardInterrupt
    with pytest.raises(error):
        team.run(invoke, error, [0, 1], None)
    assert sorted(finished) == [0, 1]
    team.run(invoke, None, [0, 1], None)
    assert len(finished) == 4
