"""Counts what each workload asks of an AMD GPU. These are counts, and no speeds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import eltc
from benchmarks import workloads
from benchmarks.gpu import radv
from benchmarks.tables import table
from eltc.api.building import lowered
from eltc.backends import targets
from eltc.base.signature import Signature
from eltc.runtime.descriptor import Buffer
from eltc.runtime.plan import LaunchPlan

_LENGTHS = {"n": 1 << 22, "r": 4096, "odd": 1023, "h": 1080, "w": 1920}


class Case(NamedTuple):
    kernel: eltc.Kernel
    arguments: Sequence[Any]  # signatures, whose names are those of `_LENGTHS`, and constants
    max_instructions: int | None = None
    max_dispatches: int | None = None
    loops: bool = False  # so that its shaders' instructions are not those that it runs


@eltc.jit
def _rms_norm(x: Any, weight: Any) -> Any:
    return x * (1 / eltc.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)) * weight


@eltc.jit
def _layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / eltc.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


@eltc.jit
def _per_token(x: Any) -> Any:
    scale = abs(x).max(-1, keepdims=True) / 127
    return eltc.quantize(x, scale[:, 0], 0, "int8", axis=0), scale


_FLAT, _ROWS, _WEIGHT = "float32[n]", "float32[r,8192]", "float32[8192]"
CASES = {
    "add": Case(eltc.add, [_FLAT] * 2, 3, 1),
    "odd_rows": Case(eltc.add, ["float32[r,odd]", "float32[odd]"], 10, 1),
    "float16": Case(eltc.multiply, ["float16[n]"] * 2, 12, 1),
    "quantize": Case(eltc.quantize, [_FLAT, "float32[]", "int8[]"], 16, 1),
    "image": Case(workloads.preprocess, ["uint8[h,w,3]", "float32[3]", "float32[3]"], 16),
    "swish": Case(eltc.swish, [_FLAT], 35, 1),
    "divide": Case(eltc.divide, [_FLAT] * 2, 35, 1),
    "gelu": Case(eltc.gelu, [_FLAT], 50, 1),
    "quantized_add": Case(workloads.WORKLOADS["quantized_add"].kernel, ["uint8[n]"] * 2),
    "transpose": Case(eltc.transpose, ["float32[h,w]"]),
    "rms_norm": Case(_rms_norm, [_ROWS, _WEIGHT], max_dispatches=1),
    "layer_norm": Case(_layer_norm, [_ROWS, _WEIGHT, _WEIGHT], max_dispatches=1),
    "softmax": Case(eltc.softmax, [_ROWS], max_dispatches=1),
    "per_token": Case(_per_token, [_ROWS], max_dispatches=1),
    "sum": Case(eltc.sum, [_FLAT], max_dispatches=3, loops=True),
}


class Counts(NamedTuple):
    dispatches: int
    bytes_moved: float  # for each element; a dispatch counts each buffer that it binds once
    instructions: float  # for each element
    registers: int
    spills: int


def count(case: Case, target: str, compiler: radv.Compiler) -> Counts:
    export = case.kernel.export(*case.arguments, name="counted")
    module = lowered([export], targets.resolve(target)[0])
    plan = LaunchPlan.of("", "", module.functions[0].launch, _LENGTHS)
    shaders = {radv.entry_point(spirv): compiler.counts(spirv) for spirv in radv.shaders_in(module.bytecode())}
    signatures: Sequence[Signature] = export._signatures
    elements = [math.prod(map(plan.value_of, signature.shape)) for signature in signatures]

    def size(buffer: Buffer) -> int:
        if buffer.role == "argument":
            return elements[buffer.key] * buffer.dtype.itemsize
        if buffer.role == "constant":
            return module.functions[0].nests.constants[buffer.key].nbytes
        return plan.results[buffer.key].nbytes if buffer.role == "result" else plan.scratch[buffer.key]

    calls, moved, instructions = plan.descriptor.dispatches or (), 0, 0
    for call in calls:
        threads = plan.value_of(call.workload[0]) * module.executables[call.executable].threads
        instructions += threads * shaders[f"dispatch{call.executable}"].vector_instructions
        moved += sum(map(size, call.bindings))
    registers, spills = max(each.registers for each in shaders.values()), sum(each.spills for each in shaders.values())
    return Counts(len(calls), moved / max(elements), instructions / max(elements), registers, spills)


def run(target: str, family: str, names: Sequence[str] | None) -> bool:
    """Prints the table. Returns whether every limit is kept."""
    if unknown := [name for name in names or () if name not in CASES]:
        raise eltc.ArgumentError(f"there is no workload {unknown[0]}; accepted: {', '.join(CASES)}")
    if targets.resolve(target)[0].vulkan is None:
        raise eltc.TargetError(f"{target} is not a Vulkan target")
    compiler, rows = radv.Compiler(family), []
    for name in names or CASES:
        case = CASES[name]
        found = count(case, target, compiler)
        limits = (found.instructions, case.max_instructions), (found.dispatches, case.max_dispatches), (found.spills, 0)
        verdict = "met" if all(limit is None or value <= limit for value, limit in limits) else "MISSED"
        instructions = "a loop" if case.loops else f"{found.instructions:.1f}"
        figures = found.dispatches, f"{found.bytes_moved:.1f}", instructions, case.max_instructions or ""
        rows.append([name, *map(str, (*figures, found.registers, found.spills)), verdict])
    print(f"Counts for {family}, from RADV, with target {target}. They are not speeds.")
    print("Bytes and vector instructions are for each element. Every instruction of a shader counts once for each")
    print("thread, those for edges, odd alignments and rare values too.\n")
    print(table(["workload", "dispatches", "bytes", "instructions", "limit", "registers", "spills", "verdict"], rows))
    return all(row[-1] == "met" for row in rows)
