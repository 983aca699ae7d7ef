"""Runs one job for each target, side by side, with progress on a terminal.

The workers are forked processes: lowering holds the GIL, an export does not pickle, and a thread that waits
for a compiler cannot be interrupted.
"""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from eltc.base.errors import CompileError, Error

if TYPE_CHECKING:
    from eltc.backends.targets import Target

T = TypeVar("T")
_REFRESH_SECONDS = 0.1


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_each_target(job: Callable[[Target], T], targets: Sequence[Target], jobs: int | None) -> list[T]:
    """The results in the order of `targets`. The first error stops all jobs."""
    workers = min(jobs or _cores(), len(targets))
    forks = workers > 1 and "fork" in multiprocessing.get_all_start_methods()
    console = Console(stderr=True)
    with Progress(
        SpinnerColumn(finished_text="done"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        auto_refresh=not forks,  # its thread could hold a lock during a fork
    ) as progress:
        if forks:
            return _in_workers(job, targets, workers, progress)
        results = []
        for target in targets:
            task = progress.add_task(f"building for {target.name}", total=1)
            results.append(job(target))
            progress.advance(task)
        return results


def _work(job: Callable[[Target], Any], target: Target, pipe: Connection) -> None:
    try:
        result = job(target)
    except (Error, ImportError, MemoryError) as error:
        result = error
    pipe.send(result)


def _in_workers(job: Callable[[Target], T], targets: Sequence[Target], count: int, progress: Progress) -> list[T]:
    context = multiprocessing.get_context("fork")
    tasks = [progress.add_task(f"building for {target.name}", total=1, start=False) for target in targets]
    waiting = list(range(len(targets)))
    running: dict[Any, tuple[int, BaseProcess]] = {}
    results: dict[int, T] = {}
    try:
        while waiting or running:
            while waiting and len(running) < count:
                i = waiting.pop(0)
                receiver, sender = context.Pipe(duplex=False)
                worker: BaseProcess = context.Process(target=_work, args=(job, targets[i], sender))
                running[receiver] = i, worker
                worker.start()
                sender.close()
                progress.start_task(tasks[i])
            for pipe in wait(running, _REFRESH_SECONDS):
                i, worker = running[pipe]
                results[i] = _received(pipe, targets[i])
                worker.join()
                del running[pipe]
                progress.advance(tasks[i])
            progress.refresh()
    finally:
        alive = [worker for _, worker in running.values() if worker.is_alive()]
        for worker in alive:
            worker.terminate()  # it unwinds, and stops its compiler
        for worker in alive:
            worker.join()
    return [results[i] for i in range(len(targets))]


def _received(pipe: Any, target: Target) -> Any:
    try:
        result = pipe.recv()
    except EOFError:
        raise CompileError(f"the process that was building for {target.name} ended early") from None
    if isinstance(result, Exception):
        raise result
    return result
