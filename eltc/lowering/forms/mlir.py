"""What the templates are filled with. Names are MLIR's, without the `%`, and types are MLIR's too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Generic
from eltc.runtime.descriptor import Buffer


class IndexStep(NamedTuple):
    name: str
    opcode: str  # "constant" takes a number; the others take two names
    args: tuple[str | int, ...]


class Instruction(NamedTuple):
    macro: str
    name: str
    type: str
    args: tuple[str, ...] = ()
    opcode: str = ""
    source: str = ""  # the operands' type, where it is not the result's
    literal: int = 0
    # For machine instructions, whose vectors need not have the body's lanes. None means the body's, and 0 a scalar.
    lanes: int | None = None
    operand_types: tuple[tuple[str, int | None], ...] = ()
    items: tuple[int, ...] = ()


class Region(NamedTuple):
    """A branch or a loop."""

    macro: str
    name: str
    types: tuple[str, ...]
    condition: str
    outer: tuple[str, ...]  # a branch's values for lanes that skip it, or a loop's initial state
    inner: tuple[str, ...]  # what the body gives
    body: tuple[Instruction | Region, ...]
    state: tuple[str, ...] = ()
    test: tuple[Instruction | Region, ...] = ()
    all_lanes: bool = False  # once a branch is taken, every lane gets what its body gives


class Function(NamedTuple):
    """An op that a body calls, in place of holding many copies of it."""

    name: str
    operands: Sequence[str]  # their types; they are named a0, a1 and so on
    instructions: Sequence[Instruction | Region]
    result: str
    type: str


class Body(NamedTuple):
    """What both dispatch templates need: the bindings, and the instructions that compute one element."""

    bindings: Sequence[str]  # the element type of each
    written: int  # how many of them, the last, are written
    features: Sequence[str]  # optional ones of the device, which the types need
    index_type: str  # of addresses that the body computes
    int_sizes: Sequence[str]  # the sizes and loop counters that it needs as such integers
    int_counters: Sequence[int]
    instructions: Sequence[Instruction | Region]
    results: Sequence[str]
    functions: Sequence[Function]


class Combining(NamedTuple):
    """How a reduction joins two values."""

    opcode: str
    type: str
    identity: Instruction
    kind: str  # for vector.reduction, where any order will do


class DispatchCode(Protocol):
    """One executable. `repr` tells all about it."""

    @property
    def template(self) -> str: ...
    @property
    def parameters(self) -> int: ...
    @property
    def body(self) -> Body: ...


class GenericOperand(NamedTuple):
    name: str
    binding: int
    type: str
    axes: Sequence[int]  # the loops that index it
    shape: Sequence[int | None]  # None where it is dynamic
    offset: str  # in bytes; in elements for an operand that no loop moves


class GenericCode(NamedTuple):
    body: Body
    parameters: int
    dynamic: Sequence[int]  # the loops whose extents are the first parameters
    rank: int
    inputs: Sequence[GenericOperand]
    uniforms: Sequence[GenericOperand]
    outputs: Sequence[GenericOperand]
    flat: Sequence[int]  # the bindings that are also read at computed addresses
    prologue: Sequence[IndexStep]
    schedule: Generic
    block: int  # the steps of the outermost loop that a workgroup takes, or 0 if IREE shares out the loops
    reduction: Combining | None  # over the last loop
    template: str = "generic"


class Executable(NamedTuple):
    """A dispatch's code, and what the host passes to it."""

    code: DispatchCode
    buffers: Sequence[Buffer]
    workload: Sequence[Size]
    parameters: Sequence[Size]


class Tensor(NamedTuple):
    name: str
    type: str
    shape: Sequence[int | None]
    dynamic: Sequence[str]  # the values of the dynamic dimensions
    public_type: str = ""  # as other programs see it, where integers have a sign
    written: bool = False
    constant: int | None = None  # the number of the module's constant that it is


class HostCall(NamedTuple):
    executable: int
    workload: Sequence[str]
    parameters: Sequence[str]
    operands: Sequence[Tensor]
    written: Sequence[Tensor]  # by it, or by a later call that must wait for it


class HostBody(NamedTuple):
    """What both host functions do: compute sizes, and call the dispatches."""

    name: Sequence[int]  # as bytes, which the template escapes, so that it can never be read as MLIR
    constants: Sequence[Tensor]
    steps: Sequence[IndexStep]
    calls: Sequence[HostCall]
    results: Sequence[Tensor]


class IntoFunction(NamedTuple):
    """The function that eltc calls: it takes bare buffers, results included, and checks nothing."""

    body: HostBody
    buffers: Sequence[Tensor]
    sizes: int


class Dimension(NamedTuple):
    name: str
    argument: int
    axis: int


class Padded(NamedTuple):
    """An argument or a result that may end inside a word, and the flat tensor of whole words that stands in for it."""

    own: Tensor
    words: Tensor
    elements: str  # its own


class PlainFunction(NamedTuple):
    """The function that any IREE host can call: it takes tensors, checks their shapes and returns new ones."""

    body: HostBody
    dimensions: Sequence[Dimension]
    arguments: Sequence[Tensor]
    allocated: Sequence[Tensor]
    conditions: Sequence[str]  # values that must be 0
    results: Sequence[Tensor]
    padded: Sequence[Padded]


class MlirModule(NamedTuple):
    backend: str  # the folder of its templates
    target: object  # whatever else those need to know
    features: Sequence[str]
    executables: Sequence[DispatchCode]
    constants: Sequence[str]  # in hex
    functions: Sequence[tuple[IntoFunction, PlainFunction | None]]
