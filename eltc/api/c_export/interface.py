"""One export as a C function: its prototype, what the header says of it, and what it checks."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from eltc.api.building import number_checks
from eltc.api.c_export.text import comment, distinct, element_type, formula, identifier, requirement, word
from eltc.api.exports import Export
from eltc.base import dtypes, symbolic, weak
from eltc.base.dtypes import Array
from eltc.base.errors import Error
from eltc.base.inequalities import greatest
from eltc.base.signature import LEADING, Signature
from eltc.base.symbolic import Condition, Size
from eltc.runtime.descriptor import LaunchDescriptor
from eltc.runtime.manifest import NumberCheck

_MAX_SCRATCH_ON_STACK = 16 << 10
_SCRATCH_ALIGNMENT = 64
# For the C file's fixed frames, without optimization too, and for what a kernel's frame does not count: its alignment
# and the red zone.
_STACK_FOR_LAUNCHING = 1536
_STACK_PER_PARAMETER = 48  # its copies as it is passed on, and its `Span`
_IN_WORDS = {">=": "at least", "<=": "at most"}


class Compiled(NamedTuple):
    """One export, as it is built for one target."""

    launch: LaunchDescriptor
    conditions: Sequence[Condition]
    constants: Sequence[Array]
    stack_bytes: Sequence[int]  # for each executable of the build


class Parameter(NamedTuple):
    declaration: str  # the type, as it stands before the name
    name: str  # in the header
    local: str  # in the C file, where no name of the user's can clash with one of its own
    about: str


class Span(NamedTuple):
    """An array that is checked for a null pointer, and for overlap."""

    pointer: str
    nbytes: str
    shares: int | None  # for a result: a bit for each of the first 64 spans that it may lie exactly over


class Interface(NamedTuple):
    symbol: str
    title: str
    parameters: Sequence[Parameter]
    dimensions: Sequence[Parameter]
    notes: Sequence[str]
    too_large: Sequence[str]  # numbers of elements, as doubles, so that they cannot overflow
    conditions: Sequence[str]  # each must be 0
    ranges: Sequence[str]  # tests that the numbers must pass
    spans: Sequence[Span]
    scratch_on_stack: int  # bytes
    scratch: str | None  # the formula of the bytes that the caller provides
    ignores_scratch: bool  # it has no such parameter, but a call may pass one
    stack_kilobytes: int  # all that a call needs
    sizes: dict[str, str]  # the C file's name for each dimension


def scratch_offsets(launch: LaunchDescriptor) -> list[Size]:
    """The byte offset of each scratch buffer, and then that of their end."""
    offsets: list[Size] = [0]
    for nbytes in launch.scratch:
        offsets.append(offsets[-1] + symbolic.ceildiv(nbytes, _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT)
    return offsets


def takes_scratch(launch: LaunchDescriptor) -> bool:
    """Whether its C function has a parameter for scratch, because that does not fit the stack."""
    nbytes = scratch_offsets(launch)[-1]
    return not isinstance(nbytes, int) or nbytes > _MAX_SCRATCH_ON_STACK


def interface(library: str, export: Export, builds: Sequence[Compiled]) -> Interface:
    arguments, launch = export._signatures, builds[0].launch
    results = [Signature(layout.dtype, layout.shape) for layout in launch.results]
    dimensions = list(dict.fromkeys(str(n) for each in arguments for n in each.shape if not isinstance(n, int)))
    names = distinct(
        [
            *("scratch", "parallel_for", "context", f"{library}_parallel_for"),
            *(identifier(node.label, "argument") for node in export._graph.arguments),
            *(["result"] if len(results) == 1 else (f"result{key}" for key in range(len(results)))),
            *("count" if name == LEADING else identifier(name, "size") for name in dimensions),
        ]
    )[4:]
    arrays = [*arguments, *results]
    shown, sizes = dict(zip(dimensions, names[len(arrays) :])), {name: f"n{i}" for i, name in enumerate(dimensions)}

    def described(array: Signature, is_result: bool) -> str:
        if array.weak:
            return "a number"
        lengths = [formula(size, shown, for_people=True) for size in array.shape]
        count = formula(symbolic.product(array.shape), shown, for_people=True)
        return f"{array.dtype}[{', '.join(lengths)}]" + f", written: {count} elements" * is_result

    def elements(array: Signature) -> str:
        return " * ".join(f"(double)({formula(size, sizes)})" for size in array.shape)

    parameters = []
    for i, (array, name) in enumerate(zip(arrays, names)):
        is_result, element = i >= len(arguments), element_type(array.dtype)
        declaration = f"{element} " if array.weak else f"{'const ' * (not is_result)}{element} *"
        parameters.append(Parameter(declaration, name, f"a{i}", described(array, is_result)))

    shared = _shared_memory(builds)
    spanned = [i for i, array in enumerate(arrays) if not array.weak]
    spans = [
        Span(
            f"a{i}",
            formula(symbolic.product(arrays[i].shape) * arrays[i].dtype.itemsize, sizes),
            None
            if i < len(arguments)
            else sum(1 << bit for bit, j in enumerate(spanned[:64]) if (i - len(arguments), j) in shared),
        )
        for i in spanned
    ]
    notes = [
        f"{names[len(arguments) + key]} may be the same pointer as {' or '.join(inputs)}."
        for key in range(len(results))
        if (inputs := [names[i] for i in spanned[:64] if (key, i) in shared])
    ]
    conditions = dict.fromkeys(condition.zero for condition in builds[0].conditions)
    notes += [requirement(zero, shown) for zero in conditions]
    ranges = _ranges(export)
    notes += [
        f"{names[i]} must be {' and '.join(f'{_IN_WORDS[sign]} {end}' for sign, end in ends.items())}."
        for i, ends in ranges.items()
    ]

    scratch: Size = 0
    for build in builds:
        scratch = greatest(scratch, scratch_offsets(build.launch)[-1])
    is_on_stack = not any(takes_scratch(build.launch) for build in builds)
    on_stack = symbolic.estimate(scratch) if is_on_stack else 0
    own_stack = on_stack + _STACK_FOR_LAUNCHING + _STACK_PER_PARAMETER * len(names)
    return Interface(
        symbol=re.sub("_t$", "_t_", f"{library}_{word(export.name) or 'kernel'}"),  # as int8_t, it would be a type
        title=comment(export.name) + ", with fast=True" * export._fast,
        parameters=parameters,
        dimensions=[Parameter("int64_t ", shown[name], sizes[name], "") for name in dimensions],
        notes=[*map(comment, notes)],
        too_large=[
            *dict.fromkeys(
                [
                    *(f"(double){n}" for n in sizes.values()),
                    *(elements(x) for x in arrays if symbolic.symbols(*x.shape)),
                ]
            )
        ],
        conditions=[formula(zero, sizes) for zero in conditions],
        ranges=[" && ".join(f"a{i} {sign} {end}" for sign, end in ends.items()) for i, ends in ranges.items()],
        spans=spans,
        scratch_on_stack=on_stack,
        scratch=None if is_on_stack else formula(scratch, sizes),
        ignores_scratch=is_on_stack and any(node.op and node.op.traits.reduces for node in export._graph.nodes),
        stack_kilobytes=math.ceil((own_stack + _stack_for_dispatches(builds)) / 1024),
        sizes=sizes,
    )


def _stack_for_dispatches(builds: Sequence[Compiled]) -> int:
    """The largest frame, and the arrays of every dispatch, which a C compiler need not lay over each other."""
    calls = [(build, call) for build in builds for call in build.launch.dispatches or ()]
    arrays = sum(8 * (len(call.bindings) + len(call.constants) + 2) for _, call in calls)
    return arrays + max((build.stack_bytes[call.executable] for build, call in calls), default=0)


def _shared_memory(builds: Sequence[Compiled]) -> set[tuple[int, int]]:
    """Each result and argument that every build lets be the same."""
    pairs = ({(key, build.launch.buffers[i].key) for key, i in build.launch.overwrites} for build in builds)
    return set.intersection(*pairs)


def _ranges(export: Export) -> dict[int, dict[str, float]]:
    """The values that each Python number may have, where it may not have all."""
    checks: dict[int, list[NumberCheck]] = {}
    for check in number_checks(export._graph):
        if export._signatures[check.position].weak:
            checks.setdefault(check.position, []).append(check)
    return {i: ends for i, own in checks.items() if (ends := _range(own, export._signatures[i].dtype == dtypes.F64))}


def _range(checks: Sequence[NumberCheck], is_float: bool) -> dict[str, float]:
    """The range of the numbers that pass these checks.

    It has 1 in it, and no gap, so a search finds its ends. Positive floats are in the order of their bits.
    """

    def number(place: int) -> float:
        return struct.unpack("d", struct.pack("q", place))[0] if is_float else place

    def fits(place: int) -> bool:
        try:
            for _, dtype, how, where in checks:
                weak.fit(number(place), dtype, how, where)
        except Error:
            return False
        return True

    def farthest(inside: int, outside: int) -> int:
        while abs(outside - inside) > 1:
            middle = (inside + outside) // 2
            inside, outside = (middle, outside) if fits(middle) else (inside, middle)
        return inside

    one, below, above = (0x3FF << 52, 0, 0x7FF << 52) if is_float else (1, -(2**63) - 1, 2**63)
    ends = {">=": farthest(one, below), "<=": farthest(one, above)}
    return {sign: number(end) for sign, end in ends.items() if is_float or below + 1 < end < above - 1}
