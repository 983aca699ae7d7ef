"""How many threads a call on the CPU uses, and that any number gives the same result."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eltc
from eltc.runtime.cpu import threads
from support.arrays import assert_same
from support.scripts import run_script

affine = eltc.jit(lambda x, k: x * k + 1)


def test_explain_gives_the_thread_count(monkeypatch, executor):
    large, small = np.zeros(8_000_000, "f4"), np.zeros(1000, "f4")
    monkeypatch.setenv("ELTC_NUM_THREADS", "3")
    assert "threads: 3" in affine.explain(large, 2.0) and "threads: 1" in affine.explain(small, 2.0)
    assert (affine(large, 2.0) == 1).all()
    monkeypatch.setenv("ELTC_NUM_THREADS", "many")
    with pytest.raises(eltc.ArgumentError, match="ELTC_NUM_THREADS is 'many'"):
        affine(large, 2.0)


@pytest.mark.parametrize(
    ("environment", "quota", "expected"),
    [
        ({}, None, 6),
        ({}, 4, 4),
        ({"OMP_NUM_THREADS": "3,2"}, 4, 3),
        ({"OMP_NUM_THREADS": "9"}, None, 6),
        ({"OMP_NUM_THREADS": "none"}, None, 6),
        ({"OMP_NUM_THREADS": "1", "ELTC_NUM_THREADS": "9"}, 2, 9),
        ({"ELTC_NUM_THREADS": "1000"}, None, threads.MAX_THREADS),
    ],
)
def test_the_default_respects_the_mask_the_quota_and_openmp(monkeypatch, environment, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)))
    monkeypatch.setattr(threads, "cgroup_quota", lambda: quota)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert threads.thread_limit() == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/job",
            {"cpu,cpuacct/cpu.cfs_quota_us": "40000", "cpu,cpuacct/cpu.cfs_period_us": "10000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quotas(tmp_path, groups, files, expected):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_quota(tmp_path) == expected


@pytest.mark.parametrize("count", [2, 7])
def test_any_count_of_threads_gives_the_same_result(monkeypatch, executor, count):
    monkeypatch.setenv("ELTC_NUM_THREADS", str(count))
    built = eltc.compile(affine.export("float32[n,3]", "float32[3]", name="affine"))["affine"]
    for shape in [(3_000_003,), (333_337, 3), (301, 9001)]:
        x = np.arange(np.prod(shape), dtype="f4").reshape(shape)
        k, right = x[1].copy(), x * x[1] + 1
        assert_same(affine(x, k), right)
        if shape[-1] == 3:
            assert_same(built(x, k), right)
        assert_same(affine(x, k, out=x), right)


def test_eight_threads_on_one_kernel_with_more_workers_than_cores(monkeypatch, executor):
    monkeypatch.setenv("ELTC_NUM_THREADS", str(min(2 * os.cpu_count(), 16)))

    def work(k):
        for n in (16, 5000, 100_000, 1_000_000) * 8:
            x = np.arange(n, dtype="f4")
            assert np.array_equal(affine(x, float(k)), x * k + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_workers_start_when_needed_and_then_sleep(tmp_path, native):
    body = """
        import pathlib, time

        def workers():
            stats = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
            return [stat.rpartition(") ")[2][0] for stat in stats if "(eltc)" in stat]

        eltc.add(x[:1000], x[:1000])
        print(len(workers()))
        eltc.add(x, x)
        while workers() != ["S", "S"]:
            time.sleep(0.01)
    """
    assert run_script(tmp_path, body, ELTC_NUM_THREADS="3") == "0\n"
