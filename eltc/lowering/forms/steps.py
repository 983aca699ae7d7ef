"""The steps that compute one element of a result, and the memory that they read and write.

Steps refer to earlier ones by their position. Equal steps compile to equal code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import DType
from eltc.base.weak import Fit
from eltc.lowering.forms.loops import Address, counter
from eltc.runtime.descriptor import Buffer

MAX_INTERLEAVED_TABLES = 4  # channels of a small axis that each have a table of their own
OPERAND_RANGES = "operand_ranges"  # an attribute of any op: for each float operand, its bounds where it is not NaN


@dataclass(frozen=True)
class Read:
    """The element at one of the stage's reads. Where that has no buffer, the address itself."""

    dtype: DType
    access: int
    inputs: ClassVar[tuple[int, ...]] = ()

    def __str__(self) -> str:
        return f"read {self.access}"


@dataclass(frozen=True)
class Constant:
    dtype: DType
    bits: int
    inputs: ClassVar[tuple[int, ...]] = ()

    @classmethod
    def of(cls, value: dtypes.Array) -> Constant:
        return cls(value.dtype, value.view(dtypes.unsigned_like(value.dtype)).item())

    def __str__(self) -> str:
        return str(np.array(self.bits, dtypes.unsigned_like(self.dtype)).view(self.dtype))


@dataclass(frozen=True)
class FitNumber:
    """`weak.fit` inside the kernel, for a Python number that an export gets as 64 bits."""

    dtype: DType
    inputs: tuple[int, ...]
    fitted_to: DType
    how: Fit
    label: str

    def __str__(self) -> str:
        return f"fit(s{self.inputs[0]}, {self.fitted_to}, {self.how})"


@dataclass(frozen=True)
class Apply:
    """An op, on inputs that are first converted to `operand_types`. Any further inputs are positions."""

    dtype: DType
    inputs: tuple[int, ...]
    op: str
    operand_types: tuple[DType, ...]
    attrs: tuple[tuple[str, Hashable], ...]
    label: str

    def __str__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.attrs)
        return f"{self.op}({', '.join([*(f's{number}' for number in self.inputs), *options])})"


@dataclass(frozen=True)
class Lookup:
    """The entry that the bits of its one input choose, in the table that starts at one of the stage's reads."""

    dtype: DType
    inputs: tuple[int, ...]
    access: int
    entries: int

    def __str__(self) -> str:
        return f"lookup(s{self.inputs[0]}, read {self.access})"


@dataclass(frozen=True)
class Gather:
    """Reads at an address that has the values of its inputs in it. They are never out of range."""

    dtype: DType
    inputs: tuple[int, ...]
    access: int

    def __str__(self) -> str:
        return f"gather({', '.join(f's{number}' for number in self.inputs)}, read {self.access})"


Step: TypeAlias = Read | Constant | FitNumber | Apply | Lookup | Gather


def renumbered(step: Step, new_number: Callable[[int], int]) -> Step:
    """`step`, for a list in which the steps before it have other positions."""
    if isinstance(step, Read | Constant):
        return step
    return replace(step, inputs=tuple(map(new_number, step.inputs)))


class Access(NamedTuple):
    buffer: Buffer | None
    address: Address

    def __str__(self) -> str:
        return f"{self.buffer or 'position'}[{self.address.expression()}]"


class Reduction(NamedTuple):
    """The last loop does not move the one write, which gets all its values combined."""

    combine: str  # the name of the op
    identity: Constant
    lanes: int  # a row is dealt out to so many, in the order of `ops.summation`; with 0 it is combined in turn
    left: int | None = None  # a read whose address ends the loop early: what is left of a row that is cut into parts

    def __str__(self) -> str:
        return f"{self.combine} over the last loop, " + (f"in {self.lanes} lanes" if self.lanes else "in turn")


class Stage(NamedTuple):
    """The body of one loop nest."""

    steps: tuple[Step, ...]
    stores: tuple[int, ...]  # the step that each of `writes` gets
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    reduction: Reduction | None = None

    @property
    def accesses(self) -> tuple[Access, ...]:
        return *self.reads, *self.writes

    @property
    def buffers(self) -> list[Buffer]:
        """Each once, and those that are written last."""
        return list(dict.fromkeys(access.buffer for access in self.accesses if access.buffer is not None))

    @property
    def tables(self) -> dict[int, int]:
        """For each of `reads` that is the start of a table, its entries."""
        return {step.access: step.entries for step in self.steps if isinstance(step, Lookup)}

    @property
    def labels(self) -> set[str]:
        """The ops that the user called, for messages."""
        return {step.label for step in self.steps if isinstance(step, FitNumber | Apply)}

    def row_gathers(self, axis: int) -> set[int]:
        """The reads that take a whole row of a table along this loop, as in `table[ids]`: their indexes stay put."""
        moves: list[bool] = []
        found: dict[int, bool] = {}
        for step in self.steps:
            moves.append(any(moves[number] for number in step.inputs))
            if isinstance(step, Read | Lookup | Gather):
                address = self.reads[step.access].address
                is_uneven = str(counter(axis)) in symbolic.symbols(address.irregular)
                is_row = isinstance(step, Gather) and address.strides[axis] == 1 and not (moves[-1] or is_uneven)
                found[step.access] = is_row and found.get(step.access, True)
                moves[-1] |= is_uneven or address.strides[axis] != 0
        return {read for read, is_row in found.items() if is_row}

    def with_accesses(self, change: Callable[[Access], Access]) -> Stage:
        return self._replace(reads=tuple(map(change, self.reads)), writes=tuple(map(change, self.writes)))

    def with_all(self, accesses: Sequence[Access]) -> Stage:
        """The stage with these in place of its `accesses`."""
        return self._replace(reads=tuple(accesses[: len(self.reads)]), writes=tuple(accesses[len(self.reads) :]))

    def with_addresses(self, change: Callable[[Address], Address]) -> Stage:
        return self.with_accesses(lambda access: Access(access.buffer, change(access.address)))

    def check(self, rank: int) -> None:
        """Raises AssertionError unless this is a well-formed body for `rank` loops."""
        assert all(len(access.address.strides) == rank for access in self.accesses), "an address misses a loop"
        for number, step in enumerate(self.steps):
            assert all(0 <= earlier < number for earlier in step.inputs), f"s{number} uses a later step"
            if isinstance(step, Read | Lookup | Gather) and (buffer := self.reads[step.access].buffer) is not None:
                assert buffer.dtype == step.dtype, f"s{number} reads {buffer} as {step.dtype}"
        for (buffer, _), number in zip(self.writes, self.stores, strict=True):
            assert buffer is not None and buffer.is_written, f"{buffer} is read-only"
            assert buffer.dtype == self.steps[number].dtype, f"{buffer} cannot hold s{number}"

    def __str__(self) -> str:
        lines = [
            f"s{number}: {step.dtype} = {self.reads[step.access] if isinstance(step, Read) else step}"
            for number, step in enumerate(self.steps)
        ]
        how = f", by {self.reduction}" if self.reduction else ""
        return "\n".join([*lines, *(f"{write} = s{number}{how}" for write, number in zip(self.writes, self.stores))])
