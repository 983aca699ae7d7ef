"""Prepares what the templates need to render a module: its executables, and the functions that call them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc import dtypes, symbolic
from eltc.dtypes import DType
from eltc.errors import TargetError
from eltc.lowering.emit_dispatch import OPAQUE_ONE, Context, Emitter, Executable
from eltc.lowering.emit_generic import emit_generic
from eltc.lowering.emit_tiled import emit_tiled
from eltc.lowering.indexing import IndexCode
from eltc.lowering.linearize import element_type
from eltc.lowering.plan import Code, Plan
from eltc.lowering.schedule import Generic
from eltc.lowering.unfold import Buffer
from eltc.runtime.program import entry_name
from eltc.signature import Signature
from eltc.symbolic import Shape
from eltc.targets import Target

Calls = list[tuple[int, Executable]]  # each with the number of its executable in the module
_PADDING = 64  # IREE packs constants and temporaries end to end, so their sizes keep the next one aligned
_ONE = {OPAQUE_ONE: "opaque_one"}
_FLOAT_NAMES = {dtypes.F16: "f16", dtypes.BF16: "bf16"}


class Function(NamedTuple):
    """An exported function also has a plan and signatures, for its plain form and its embedded constants."""

    name: str
    code: Code
    plan: Plan | None = None
    arguments: Sequence[Signature] = ()


def emit_module(functions: Sequence[Function], target: Target) -> Context:
    module: Context = {"gpu": target.vulkan is not None, "executables": [], "constants": [], "functions": []}
    numbers: dict[str, int] = {}  # dispatches with the same code share an executable
    for function in functions:
        calls: Calls = []
        for dispatch in function.code.dispatches:
            emitter, schedule = Emitter(dispatch, target, function.code.fast), dispatch.schedule
            executable = (
                emit_generic(emitter, schedule) if isinstance(schedule, Generic) else emit_tiled(emitter, schedule)
            )
            number = numbers.setdefault(repr(executable.context), len(numbers))
            module["executables"][number : number + 1] = [executable.context]
            calls.append((number, executable))
        embedded: dict[Buffer, Context] = {}
        for buffer in function.code.buffers:
            if buffer.role == "constant" and function.plan is not None:
                data = function.plan.constants[buffer.key].tobytes()
                data += bytes(-len(data) % _PADDING)
                embedded[buffer] = _tensor(buffer, "i8", (len(data),)) | {"constant": len(module["constants"])}
                module["constants"].append({"size": len(data), "hex": data.hex().upper()})
        module["functions"].append(_raw_function(function, calls, embedded))
        if function.plan is not None:
            module["functions"].append(_plain_function(function, function.plan, calls, embedded))
    module["features"] = sorted({name for executable in module["executables"] for name in executable["features"]})
    if target.vulkan is not None and (missing := set(module["features"]) - set(target.vulkan.features)):
        ops = sorted({step.label for f in functions for d in f.code.dispatches for step in d.stage.steps} - {""})
        raise TargetError(
            f"{', '.join(ops)}: computing this needs {', '.join(sorted(missing))}, which target {target.name} lacks"
        )
    return module


def _tensor(buffer: Buffer, element: str, shape: Shape, code: IndexCode | None = None) -> Context:
    return {
        "name": f"{buffer.role}{buffer.key}" + f"_{buffer.dtype.name}" * (buffer.role == "numbers"),
        "type": element,
        "shape": [size if isinstance(size, int) else None for size in shape],
        "dynamic": [code.emit(size) for size in shape if code and not isinstance(size, int)],
    }


def _symbol_name(name: str) -> list[int]:
    """A function's name as bytes, which the template escapes, so that it can never be read as MLIR."""
    return list(name.encode())


def _calls(
    calls: Calls, tensors: dict[Buffer, Context], code: IndexCode
) -> tuple[list[Context], dict[Buffer, Context]]:
    """Each dispatch with its operands, and every buffer's tensor after the last of them."""
    contexts = []
    for number, (executable, call) in enumerate(calls):
        operands = [tensors[buffer] for buffer in call.buffers]
        written = call.buffers[-len(call.context["results"]) :]
        contexts.append(
            {
                "executable": executable,
                "workload": [code.emit(size) for size in call.workload],
                "parameters": [code.emit(size) for size in call.parameters],
                "operands": operands,
                "written": [tensors[buffer] for buffer in written],
            }
        )
        tensors = tensors | {b: tensors[b] | {"name": f"call{number}#{i}"} for i, b in enumerate(written)}
    return contexts, tensors


def _raw_function(function: Function, calls: Calls, embedded: dict[Buffer, Context]) -> Context:
    """The function that eltc calls: it takes bare buffers, results included, and checks nothing."""
    code = IndexCode("t", _ONE | {name: f"size{i}" for i, name in enumerate(function.code.sizes)})
    passed = {buffer: _tensor(buffer, "i8", ()) for buffer in function.code.buffers if buffer not in embedded}
    for tensor in passed.values():
        tensor |= {"shape": [None], "dynamic": [f"{tensor['name']}_length"]}
    contexts, final = _calls(calls, passed | embedded, code)
    return {
        "template": "raw",
        "name": _symbol_name(entry_name(function.name)),
        "buffers": [tensor | {"written": b.role in ("result", "scratch")} for b, tensor in passed.items()],
        "sizes": len(function.code.sizes),
        "constants": list(embedded.values()),
        "steps": code.steps,
        "calls": contexts,
        "results": [final[buffer] for buffer in passed if buffer.role == "result"],
    }


def _public_tensor(buffer: Buffer, shape: Shape, code: IndexCode) -> Context:
    element = _FLOAT_NAMES.get(buffer.dtype, element_type(buffer.dtype))
    return _tensor(buffer, element, shape, code) | {"encoding": _encoding(buffer.dtype, element)}


def _encoding(dtype: DType, element: str) -> str:
    """The element type as other programs see it, where integers have a sign."""
    return f"u{element}" if dtype in dtypes.UNSIGNED else element


def _plain_function(function: Function, plan: Plan, calls: Calls, embedded: dict[Buffer, Context]) -> Context:
    """The function that any IREE host can call: it takes tensors, checks their shapes and returns new ones."""
    dimensions: dict[str, Context] = {}
    for position, argument in enumerate(function.arguments):
        for axis, size in enumerate(argument.shape):
            if not isinstance(size, int):
                dimensions.setdefault(str(size), {"name": f"size{len(dimensions)}", "argument": position, "axis": axis})
    code = IndexCode("t", _ONE | {name: dimension["name"] for name, dimension in dimensions.items()})
    shapes = {Buffer("argument", i, argument.dtype): argument.shape for i, argument in enumerate(function.arguments)}
    shapes |= {Buffer("result", key, result.dtype): result.shape for key, result in sorted(plan.results.items())}
    for key, (dtype, (length,), _) in enumerate(plan.scratch):
        shapes[Buffer("scratch", key, dtype)] = (symbolic.ceildiv(length, _PADDING) * _PADDING,)
    tensors = {buffer: _public_tensor(buffer, shape, code) for buffer, shape in shapes.items()}
    contexts, final = _calls(calls, tensors | embedded, code)
    return {
        "template": "plain",
        "name": _symbol_name(function.name),
        "dimensions": list(dimensions.values()),
        "arguments": [tensor for buffer, tensor in tensors.items() if buffer.role == "argument"],
        "allocated": [tensor for buffer, tensor in tensors.items() if buffer.role != "argument"],
        "conditions": [code.emit(condition.zero) for condition in plan.conditions],
        "constants": list(embedded.values()),
        "steps": code.steps,
        "calls": contexts,
        "results": [final[buffer] for buffer in tensors if buffer.role == "result"],
    }
