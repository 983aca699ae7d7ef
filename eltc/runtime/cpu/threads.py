"""How many threads a call on the CPU may use."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from eltc.base.errors import ArgumentError
from eltc.base.symbolic import Size

MAX_THREADS = 64  # the limit of IREE's pool, and of the launcher's
_WORK_PER_NANOSECOND = 100  # of `DispatchCall.work`, on a recent core with its data in cache


def nanoseconds(work: Size) -> Size:
    """An estimate of the time on one thread."""
    return work // _WORK_PER_NANOSECOND


def thread_limit() -> int:
    """ELTC_NUM_THREADS, or else the least of OMP_NUM_THREADS, the cores that the process may use, and its quota."""
    if text := os.environ.get("ELTC_NUM_THREADS", "").strip():
        if (asked := _positive_integer(text)) is None:
            raise ArgumentError(f"ELTC_NUM_THREADS is {text!r}; accepted: a positive integer")
        return min(asked, MAX_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP takes a list, with a count for each level of nesting. It is not eltc's variable, so nonsense is ignored.
    openmp = _positive_integer(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip())
    return min(limit for limit in (cores, openmp, cgroup_quota(), MAX_THREADS) if limit)


def _positive_integer(text: str) -> int | None:
    return int(text) or None if text.isascii() and text.isdigit() and len(text) < 9 else None


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """The CPU time that a container allows this process, in whole cores and at least one, or None for no limit.

    It is rounded down, since threads that overdraw the quota are all stopped for the rest of its period.
    """
    quotas = []
    for folder in _cpu_cgroups(root):
        with contextlib.suppress(OSError, ValueError, ZeroDivisionError):  # no such file, or "max" for no limit
            files = ["cpu.max"] if (folder / "cpu.max").exists() else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = (int(word) for name in files for word in (folder / name).read_text().split())
            quotas += [quota / period] if quota > 0 else []
    return max(math.floor(min(quotas)), 1) if quotas else None


def _cpu_cgroups(root: Path) -> Iterator[Path]:
    """The folders of the process's cgroup and of its ancestors, whose limits apply too, in versions 1 and 2."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines if line.count(":") >= 2):
        if not controllers or "cpu" in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))
