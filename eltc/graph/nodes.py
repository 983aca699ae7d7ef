"""The immutable typed graph that tracing builds.

A graph knows types and ranks but no sizes, so one trace serves every shape, unless the function reads one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from eltc.base import dtypes
from eltc.base.dtypes import DType, OperandType
from eltc.base.errors import TraceError
from eltc.base.symbolic import Condition, Shape
from eltc.base.traversal import post_order
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs, ShapeChecker
from eltc.graph.op import Op, Typing


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An argument, a constant, or an op applied to other nodes."""

    dtype: DType
    ndim: int
    label: str  # for messages: the argument's name, or the op that the user called
    weak: bool = False  # a Python number, such as `float(x)`, or computed from such numbers alone
    number: bool = False  # known before the kernel starts: one from Python, a NumPy scalar, or a 0-d constant
    constant: Any = None
    op: Op | None = None
    inputs: tuple[Node, ...] = ()
    attrs: Attrs = field(default_factory=dict)
    typing: Typing | None = None
    varies: bool = field(init=False)  # it depends on an argument

    def __post_init__(self) -> None:
        object.__setattr__(self, "varies", self.is_argument or any(node.varies for node in self.inputs))

    @property
    def operand_type(self) -> OperandType:
        return (int if self.dtype == dtypes.I64 else float) if self.weak else self.dtype

    @property
    def python_type(self) -> type:
        """The class of the Python number that it stands for, if `is_python`."""
        return type(self.dtype.type().item())

    @property
    def is_python(self) -> bool:
        """Whether this is weak, or the bool that a comparison of weak values gives."""
        return self.weak or (self.number and self.op is not None)

    @property
    def is_argument(self) -> bool:
        return self.op is None and self.constant is None

    def name_at(self, position: int) -> str:
        """What a message calls this node when it is an op's operand."""
        return self.label if self.is_argument else f"operand {position + 1}"

    def conversion(self, position: int) -> tuple[DType, Fit, str]:
        """The type that an operand is converted to, how a number is fitted to it, and its name in an error."""
        assert self.typing is not None
        how = self.typing.fits[position] if self.typing.fits else Fit.EXACT
        types = (self.inputs[position].number and self.typing.number_types) or self.typing.operands
        return types[position], how, f"{self.label}, {self.inputs[position].name_at(position)}"


@dataclass(frozen=True, eq=False)
class Graph:
    arguments: tuple[Node, ...]
    nodes: tuple[Node, ...]  # all that the results depend on, each after its inputs
    results: tuple[Node, ...]
    returns_tuple: bool
    traced_shapes: tuple[Shape, ...] | None = None  # if the function read a shape, the only ones that this serves

    def shapes(self, argument_shapes: Sequence[Shape]) -> tuple[Shapes, list[Condition]]:
        """The shape of every node, and what remains to be checked about dynamic sizes."""
        shapes = Shapes(zip(self.arguments, argument_shapes))
        shapes.infer(self.nodes)
        return shapes, shapes.conditions


class Shapes(dict[Node, Shape]):
    """The shape of each node.

    It starts with the shapes of arguments, and works out that of any other node when it is asked.
    """

    def __init__(self, known: Iterable[tuple[Node, Shape]]):
        super().__init__(known)
        self.conditions: list[Condition] = []

    def __missing__(self, node: Node) -> Shape:
        if node.is_argument:
            raise TraceError(f"{node.label} is a traced array from another call; pass it as an argument")
        self.infer(post_order([node], lambda x: () if x in self else x.inputs))
        return self[node]

    def checker(self, node: Node) -> ShapeChecker:
        names = [operand.name_at(position) for position, operand in enumerate(node.inputs)]
        return ShapeChecker(node.label, names, [self[operand] for operand in node.inputs], self.conditions)

    def infer(self, nodes: Iterable[Node]) -> None:
        """Each comes after its inputs."""
        for node in nodes:
            if node.op is not None and node not in self:
                operands = [self[operand] for operand in node.inputs]
                self[node] = node.op.geometry.shape(operands, node.attrs, self.checker(node))
            elif node.constant is not None:
                self[node] = node.constant.shape if node.ndim else ()
