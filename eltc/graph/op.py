"""The record that describes an op, and the table of all ops, which `eltc.ops` fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from eltc.base.dtypes import DType, OperandType
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs, Geometry
from eltc.scalar.values import Value


class Typing(NamedTuple):
    """The types that an op converts its operands to, and the type of its result."""

    operands: tuple[DType, ...]
    result: DType
    fits: tuple[Fit, ...] = ()  # for operands that are numbers; `Fit.EXACT` where left out
    number_types: tuple[DType, ...] = ()  # what those must fit, where that is not `operands`


class Rule(NamedTuple):
    """Which types an op accepts. `resolve` raises TypeError for a combination that it does not."""

    accepts: tuple[DType, ...]
    resolve: Callable[[Sequence[OperandType], Attrs], Typing]


class Traits(NamedTuple):
    """What other layers must know about a few ops, so that they never ask for an op by its name."""

    public: bool = True  # it is a function of eltc, and not only syntax such as `x[key]`
    ufunc_names: tuple[str, ...] = ()  # in NumPy or SciPy, where they differ from the op's name
    only_moves: bool = False  # it rearranges elements, so it becomes part of an address
    reduces: bool = False  # the plan gives it loops of its own, and it has no lowering
    is_size: bool = False  # its value is a length, which may pass 32 bits, and which is never compiled in
    # The order of the result in memory: its operands', the one that is cheapest to write, or C order.
    result_order: Literal["inherited", "free", "C"] = "inherited"
    # What it rounds, which `fast=True` or an inexact operand may move: its result, or a value before a conversion.
    rounds: Literal["nothing", "result", "operand"] = "nothing"
    is_python_float: bool = False  # its result is weak, although a kernel computes it
    clears_sign: bool = False  # of every result, a NaN too
    any_zero_sign: bool = False  # between 0.0 and -0.0 it may give either
    on_python_bool: Callable[[Any], Any] | None = None  # converts such an operand, if all are Python numbers
    int_exponent: int | None = None  # the operand that makes a float of Python ints when it is negative
    restore_options: Callable[[Attrs], Attrs] = dict  # from stored attributes to the keywords of `Op.function`


@dataclass(frozen=True)
class Op:
    """All that eltc knows about one op."""

    name: str
    family: str
    function: Callable[..., Any]  # the public function, as it runs inside a trace
    rule: Rule
    # Each gets the operands, converted to the types of the `Typing`, and the attributes as keywords. Both are None for
    # an op whose `function` only calls other ops. One that moves data has no lowering, and a join's gets one part.
    lower: Callable[..., Value] | None = None
    reference: Callable[..., Any] | None = None
    ulp: float = 0  # the error bound; 0 means NumPy's bits
    geometry: Geometry = field(default_factory=Geometry)
    traits: Traits = field(default_factory=Traits)


OPS: dict[str, Op] = {}
