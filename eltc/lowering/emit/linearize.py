"""Orders primitives into instructions, each with the macro, the opcode and the types that render it."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Sequence

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, F32, F64, DType
from eltc.base.traversal import post_order
from eltc.lowering.forms.mlir import Combining, Instruction, Region
from eltc.lowering.forms.steps import Reduction
from eltc.scalar.values import Value, from_bits
from eltc.scalar.vectors import VECTOR_PRIMITIVES, lanes_of

# For each primitive: its macro, and its opcode for floats, for signed and for unsigned integers.
_OPCODES = {
    "add": ("arithmetic", "arith.addf", "arith.addi", "arith.addi"),
    "sub": ("arithmetic", "arith.subf", "arith.subi", "arith.subi"),
    "mul": ("arithmetic", "arith.mulf", "arith.muli", "arith.muli"),
    "div": ("arithmetic", "arith.divf", "arith.divsi", "arith.divui"),
    "and": ("arithmetic", "", "arith.andi", "arith.andi"),
    "or": ("arithmetic", "", "arith.ori", "arith.ori"),
    "xor": ("arithmetic", "", "arith.xori", "arith.xori"),
    "shl": ("arithmetic", "", "arith.shli", "arith.shli"),
    "shr": ("arithmetic", "", "arith.shrsi", "arith.shrui"),
    "neg": ("arithmetic", "arith.negf"),
    "abs": ("arithmetic", "math.absf"),
    "sqrt": ("arithmetic", "math.sqrt"),
    "floor": ("arithmetic", "math.floor"),
    "ceil": ("arithmetic", "math.ceil"),
    "trunc": ("arithmetic", "math.trunc"),
    "rint": ("arithmetic", "math.roundeven"),
    "fma": ("arithmetic", "math.fma"),
    "maximum": ("arithmetic", "arith.maximumf"),
    "minimum": ("arithmetic", "arith.minimumf"),
    "eq": ("compare_float", "oeq", "eq", "eq"),
    "ne": ("compare_float", "une", "ne", "ne"),
    "lt": ("compare_float", "olt", "slt", "ult"),
    "le": ("compare_float", "ole", "sle", "ule"),
}

# For each op that a reduction combines by, the same opcodes.
_COMBINING = {
    "add": _OPCODES["add"],
    "multiply": _OPCODES["mul"],
    "bitwise_and": _OPCODES["and"],
    "bitwise_or": _OPCODES["or"],
    "maximum": ("arithmetic", "arith.maximumf", "arith.maxsi", "arith.maxui"),
    "minimum": ("arithmetic", "arith.minimumf", "arith.minsi", "arith.minui"),
}


def element_type(dtype: DType) -> str:
    """MLIR's name for the type that holds `dtype` in a kernel."""
    return "i1" if dtype == BOOL else f"{'f' if dtype in (F32, F64) else 'i'}{8 * dtype.itemsize}"


def _kind(dtype: DType) -> int:
    return 1 if dtype in (F32, F64) else 2 if dtypes.is_signed(dtype) else 3


def _conversion(source: DType, result: DType) -> str:
    wider = source == BOOL or result.itemsize > source.itemsize
    if _kind(source) == 1:
        return ("extf" if wider else "truncf", "fptosi", "fptoui")[_kind(result) - 1]
    if _kind(result) == 1:
        return "sitofp" if _kind(source) == 2 else "uitofp"
    return "trunci" if not wider else "extsi" if _kind(source) == 2 else "extui"


def _instruction(value: Value, args: tuple[str, ...]) -> Instruction:
    primitive, own = value.primitive, element_type(value.dtype)
    if primitive == "const":
        macro = {BOOL: "constant_bool", F32: "constant_float", F64: "constant_float"}.get(value.dtype)
        signed = value.immediate - (value.immediate >> 8 * value.dtype.itemsize - 1 << 8 * value.dtype.itemsize)
        return Instruction(macro or "constant_integer", "", own, literal=value.immediate if macro else signed)
    if primitive in VECTOR_PRIMITIVES:
        types = tuple((element_type(x.dtype), lanes_of(x)) for x in value.args)
        return Instruction(primitive, "", own, args, value.name, "", 0, lanes_of(value), types, value.items)
    if primitive == "any_at_most":
        return Instruction(primitive, "", own, args, "", element_type(value.args[0].dtype), value.args[0].immediate)
    if primitive == "call":
        types = tuple((element_type(x.dtype), None) for x in value.args)
        return Instruction(primitive, "", own, args, value.name, operand_types=types)
    source = value.args[0].dtype
    if primitive in _OPCODES:
        macro, opcode = _OPCODES[primitive][0], _OPCODES[primitive][_kind(source)]
        macro = "compare_integer" if macro == "compare_float" and _kind(source) > 1 else macro
        return Instruction(macro, "", own, args, opcode, element_type(source))
    if primitive in ("convert", "bitcast"):
        opcode = "bitcast" if primitive == "bitcast" else _conversion(source, value.dtype)
        return Instruction("convert", "", own, args, opcode, element_type(source))
    return Instruction(primitive, "", own, args, value.name, element_type(source), value.immediate)


def combining(reduction: Reduction) -> Combining:
    dtype = reduction.identity.dtype
    identity = _instruction(from_bits(reduction.identity.bits, dtype), ())._replace(name="identity")
    opcode = _COMBINING[reduction.combine][_kind(dtype)]
    kind = opcode.removeprefix("arith.")
    if reduction.combine not in ("maximum", "minimum"):
        kind = "" if dtypes.is_float(dtype) else kind[:-1]
    return Combining(opcode, element_type(dtype), identity, kind)


class Scope:
    """A block of instructions. It reuses what the blocks around it have computed."""

    def __init__(self, parent: Scope | None = None):
        self.code: list[Instruction | Region] = []
        self.names: ChainMap[Value | Instruction, str] = parent.names.new_child() if parent else ChainMap()
        self._numbers: itertools.count[int] = parent._numbers if parent else itertools.count()

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def emit(self, roots: Sequence[Value]) -> tuple[str, ...]:
        for value in post_order(roots, self._needed_here):
            if value not in self.names:
                self.names[value] = self._emit_one(value)
        return tuple(self.names[root] for root in roots)

    def _needed_here(self, value: Value) -> Sequence[Value]:
        if value in self.names:
            return ()
        if value.primitive in ("branch", "loop"):
            return value.args[: value.immediate + (value.primitive == "branch")]
        return value.args

    def _emit_one(self, value: Value) -> str:
        args = tuple(self.names[x] for x in self._needed_here(value))
        if value.primitive in ("input", "table"):
            return value.name
        if value.primitive == "result":
            return f"{args[0]}#{value.immediate}"
        if value.primitive in ("branch", "loop"):
            self.code.append(region := self._region(value, args))
            return region.name
        instruction = _instruction(value, args)
        if instruction.macro == "convert" and instruction.source == instruction.type:
            return args[0]  # MLIR's integers have no sign
        if instruction not in self.names:
            self.names[instruction] = self.fresh()
            self.code.append(instruction._replace(name=self.names[instruction]))
        return self.names[instruction]

    def _region(self, value: Value, args: tuple[str, ...]) -> Region:
        count, body = value.immediate, Scope(self)
        types = tuple(element_type(x.dtype) for x in value.args[-count:])
        if value.primitive == "branch":
            inner = body.emit(value.args[-count:])
            branch = Region("branch", self.fresh(), types, args[0], args[1:], inner, tuple(body.code))
            return branch._replace(all_lanes=value.name == "all lanes")
        test = Scope(self)
        state = tuple(self.fresh() for _ in range(count))
        for scope in (test, body):
            scope.names.update(zip(value.args[count : 2 * count], state))
        (condition,), inner = test.emit([value.args[2 * count]]), body.emit(value.args[-count:])
        return Region("loop", self.fresh(), types, condition, args, inner, tuple(body.code), state, tuple(test.code))


def linearize(roots: Sequence[Value]) -> tuple[list[Instruction | Region], tuple[str, ...]]:
    """The instructions that compute `roots`, and the names of their results."""
    scope = Scope()
    names = scope.emit(roots)
    return scope.code, names
