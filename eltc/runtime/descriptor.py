"""The launch descriptor: how a compiled function is run, as formulas of its named sizes.

The compiler makes one for each function. The function's `$into` form and its entry in a manifest are made from it,
and so is the `LaunchPlan` of each call, which either executor runs.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

from eltc.base.dtypes import DType
from eltc.base.layout import Layout
from eltc.base.symbolic import Size

# "numbers" holds those of a call's Python numbers and NumPy scalars that have one type.
Role: TypeAlias = Literal["argument", "numbers", "constant", "result", "scratch"]
OFFSET_ALIGNMENT = 256  # bytes, of a range of a GPU's buffer: the most that Vulkan lets a device ask for
OPAQUE_ONE = "opaque one"  # a size that is always 1, which the compiler cannot see


def entry_name(name: str) -> str:
    """The function beside `name` that takes bare buffers, its results' too. No export's name has a `$`."""
    return f"{name}$into"


class Buffer(NamedTuple):
    role: Role
    key: int  # the position among the arguments, the constants, the results or the scratch buffers
    dtype: DType

    @property
    def is_written(self) -> bool:
        return self.role in ("result", "scratch")

    def rank(self) -> tuple[int, int, str]:
        """Sorts buffers into the order in which a function takes them."""
        return get_args(Role).index(self.role), self.key, self.dtype.name

    def __str__(self) -> str:
        return f"{self.role}{self.key}" + f"_{self.dtype.name}" * (self.role == "numbers")


class DispatchCall(NamedTuple):
    """One run of an executable. launcher/launch_abi.h says how it gets `constants`, and the flags after them."""

    executable: int  # its number in the module, where its export is named dispatch<number>
    bindings: tuple[Buffer, ...]  # those that it writes come last
    written: int  # how many those are
    constants: tuple[Size, ...]
    workload: tuple[Size, ...]  # on a CPU, the number of workgroups; for Vulkan, what IREE derives that from
    work: Size  # an estimate of the time on one core, in primitives and bytes

    @property
    def outputs(self) -> tuple[Buffer, ...]:
        return self.bindings[-self.written :]


class Slabs(NamedTuple):
    """How to run a function on a part of its outermost loop, as for buffers beyond what a GPU binds."""

    size: str  # the name of the size that counts that loop
    steps: tuple[Size, ...]  # for each buffer, the bytes that one count moves; 0 where it is read whole


class Piece(NamedTuple):
    """One of the runs of a call that is too large for one, and has no slabs. It runs a part of one dispatch."""

    ranges: Mapping[Buffer, tuple[int, int]]  # the offset and the length in bytes, of each that is not bound whole
    sizes: Mapping[str, int]  # those that differ from the call's


def runs_dispatch(number: int) -> str:
    """The size that is 1 in the pieces of this dispatch, and 0 in all others."""
    return f"runs{number}"


class LaunchDescriptor(NamedTuple):
    buffers: tuple[Buffer, ...]  # what the caller passes: inputs, then the results that are not empty, then scratch
    embedded: tuple[Buffer, ...]  # constants that the module holds
    sizes: tuple[str, ...]  # passed after the buffers
    results: tuple[Layout, ...]
    scratch: tuple[Size, ...]  # bytes
    dispatches: tuple[DispatchCall, ...] | None  # in order; None from an artifact that does not record them
    work: Size  # of all dispatches
    overwrites: frozenset[tuple[int, int]]  # a result's key, and the position of an input that it may lie exactly over
    slabs: Slabs | None
    pieces: tuple[Piece, ...] = ()  # only of a call

    def keys(self, role: Role) -> list[int]:
        return [buffer.key for buffer in self.buffers if buffer.role == role]

    def races(self, position: int) -> bool:
        """Whether IREE may run the last dispatch while another still reads this input.

        It orders dispatches only by what they pass on, and cannot know that a result lies over an input.
        """
        if not self.dispatches:
            return False
        needed = set(self.dispatches[-1].bindings)
        for call in reversed(self.dispatches[:-1]):
            if not needed.isdisjoint(call.outputs):
                needed.update(call.bindings)
            elif self.buffers[position] in call.bindings:
                return True
        return False

    def __str__(self) -> str:
        lines = [f"takes {', '.join([*map(str, self.buffers), *self.sizes])}"]
        lines += [f"result{key}: {layout}" for key, layout in enumerate(self.results)]
        lines += [f"scratch{key}: {nbytes} bytes" for key, nbytes in enumerate(self.scratch)]
        lines += [
            f"dispatch{call.executable}({', '.join(map(str, (*call.bindings, *call.constants)))}) "
            f"over {list(call.workload)}"
            for call in self.dispatches or ()
        ]
        return "\n".join(lines)
