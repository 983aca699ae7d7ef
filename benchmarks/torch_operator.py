"""Wrapped kernels against PyTorch's own ops: on one token, with gradients, and in a language model."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import eltc
from benchmarks import checking, measure, timing
from benchmarks.records import Measurement, Settings
from eltc.base.arrays import tensor_elements

COMPILED = "compiled"  # in the name of a workload whose wrapped kernel is under torch.compile too
_FLOATS = ("float32", "bfloat16", "float16", "float64")
_ONE_TOKEN = {"swiglu": (1, 1536), "rms_norm": (1, 576)}  # as in SmolLM2-135M
_TRAINING_SHAPE = (400, 1024)
_EPSILON = 1e-5
_TOKENS_IN_A_ROUND = 8
_LOGITS_TOLERANCE = {"float32": 1e-3, "bfloat16": 0.2}  # after 30 layers, which round in other places


def _rms_norm(x: Any, weight: Any) -> Any:
    wide = x.astype(np.float32) if x.itemsize < 4 else x
    return (wide * (1 / np.sqrt((wide * wide).mean(-1, keepdims=True) + _EPSILON)) * weight).astype(x.dtype)


def _layer(name: str, shape: tuple[int, int], dtype: str) -> tuple[Callable[..., Any], Callable[..., Any], list[Any]]:
    """The wrapped kernel, PyTorch's form of it, and their operands."""
    import torch
    from torch.nn import functional

    ours, theirs, shapes = {
        "mish": (eltc.mish, lambda x: functional.mish(x), [shape]),
        "swiglu": (lambda gate, up: eltc.swish(gate) * up, lambda gate, up: functional.silu(gate) * up, [shape] * 2),
        "rms_norm": (_rms_norm, lambda x, w: functional.rms_norm(x, w.shape, w, _EPSILON), [shape, shape[1:]]),
    }[name]
    torch.manual_seed(0)
    return eltc.torch.wrap(ours), theirs, [torch.randn(each).to(getattr(torch, dtype)) for each in shapes]


def _timed(record: Measurement, calls: Mapping[str, Callable[[], Any]], expected: Any, rounds: int) -> Measurement:
    def arrays(results: Any) -> list[np.ndarray]:
        return [tensor_elements(x.detach()) for x in (results if isinstance(results, tuple) else [results])]

    for name, call in calls.items():
        if problem := checking.first_difference(arrays(call()), arrays(expected), exact=False, codes_off=0):
            record.wrong[name] = problem
    turns = {name: timing.warm_turn(timing.timer_of(call)) for name, call in calls.items() if name not in record.wrong}
    record.seconds = timing.in_turns(turns, rounds)
    measure.report_progress(record)
    return record


def _needs_torch(section: str) -> Callable[..., Any]:
    def decorate(run: Callable[..., Iterator[Measurement]]) -> Callable[[Settings, int], Iterator[Measurement]]:
        def checked(settings: Settings, threads: int) -> Iterator[Measurement]:
            if importlib.util.find_spec("torch") is None:
                return iter([Measurement(section, "swiglu", 0, threads, left_out={"torch": "torch is not installed"})])
            return run(settings, threads)

        return checked

    return decorate


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    return torch.compile(function, fullgraph=True, dynamic=False)


@_needs_torch("torch")
def one_token(settings: Settings, threads: int) -> Iterator[Measurement]:
    import torch

    for name, shape in _ONE_TOKEN.items():
        for dtype in _FLOATS:
            ours, theirs, operands = _layer(name, shape, dtype)
            modes = {f"{name} {dtype}": {"eltc": ours, "torch": theirs}}
            if "torch.compile" in settings.runners:
                torch.compiler.reset()
                modes[f"{name} {dtype}, {COMPILED}"] = {"eltc": _compiled(ours), "torch.compile": _compiled(theirs)}
            for workload, functions in modes.items():
                calls = {runner: functools.partial(function, *operands) for runner, function in functions.items()}
                record = Measurement("torch", workload, shape[1], threads, shape=[*shape])
                yield _timed(record, calls, theirs(*operands), settings.rounds)


def _forward_and_backward(function: Callable[..., Any], operands: Sequence[Any], gradient: Any) -> tuple[Any, ...]:
    import torch

    result = function(*operands)
    return result, *torch.autograd.grad(result, operands, gradient)


@_needs_torch("gradients")
def gradients(settings: Settings, threads: int) -> Iterator[Measurement]:
    import torch

    for name in ("mish", "swiglu", "rms_norm"):
        ours, theirs, operands = _layer(name, _TRAINING_SHAPE, "float32")
        functions = {"eltc": ours, "torch": theirs}
        if "torch.compile" in settings.runners:
            functions["torch.compile"] = _compiled(theirs)
        given = [x.requires_grad_() for x in operands], torch.randn(_TRAINING_SHAPE)
        calls = {runner: functools.partial(_forward_and_backward, f, *given) for runner, f in functions.items()}
        record = Measurement("gradients", name, operands[0].numel(), threads, shape=[*_TRAINING_SHAPE])
        yield _timed(record, calls, calls["torch"](), settings.rounds)


@_needs_torch("smollm2")
def language_model(settings: Settings, threads: int) -> Iterator[Measurement]:
    """The time for one token of examples/smollm2.py."""
    import torch

    try:
        from examples import smollm2

        folder = smollm2.download()
    except (ImportError, OSError) as error:
        yield Measurement("smollm2", "token", 1, threads, left_out={"torch": f"there is no model: {error}"})
        return
    for dtype in ("float32", "bfloat16"):
        for peer in [name for name in ("torch", "torch.compile") if name in settings.runners]:
            torch.compiler.reset()
            models, tokenizer = smollm2.load(folder, dtype, compiled=peer != "torch")
            found = smollm2.race(models, tokenizer.encode(smollm2.PROMPT).ids, _TOKENS_IN_A_ROUND * settings.rounds)
            record = Measurement("smollm2", dtype + f", {COMPILED}" * (peer != "torch"), 1, threads, shape=[1])
            (ours, record.seconds["eltc"]), (theirs, record.seconds[peer]) = found["eltc"], found["PyTorch"]
            # Only the first new token follows the same text for certain.
            if (error := float((ours[0] - theirs[0]).norm() / theirs[0].norm())) > _LOGITS_TOLERANCE[dtype]:
                record.wrong["eltc"] = f"its logits differ from PyTorch's by {error:.1%}"
            measure.report_progress(record)
            yield record
