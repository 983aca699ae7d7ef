"""A kernel as a PyTorch operator against eager PyTorch, on one token's SwiGLU, where the cost of a call decides."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterator

import numpy as np

import eltc
from benchmarks import checking, measure, timing
from benchmarks.records import Measurement, Settings

SHAPE = (1, 1536)


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    record = Measurement("torch", "swiglu", SHAPE[1], threads, shape=[*SHAPE])
    if importlib.util.find_spec("torch") is None:
        record.left_out["torch"] = "torch is not installed"
        yield record
        return
    import torch

    gate, up = torch.from_numpy(np.random.default_rng(0).standard_normal((2, *SHAPE), np.float32))
    silu, wrapped = torch.nn.functional.silu, eltc.torch.wrap(eltc.jit(lambda gate, up: eltc.swish(gate) * up))
    calls = {
        name: functools.partial(function, gate, up)
        for name, function in (("eltc", wrapped), ("torch", lambda gate, up: silu(gate) * up))
    }
    if problem := checking.difference(calls["eltc"]().numpy(), calls["torch"]().numpy(), exact=False):
        record.wrong["eltc"] = problem
    else:
        turns = {name: timing.warm_turn(timing.timer_of(call)) for name, call in calls.items()}
        record.seconds = timing.in_turns(turns, settings.rounds)
        measure.report_progress(record)
    yield record
