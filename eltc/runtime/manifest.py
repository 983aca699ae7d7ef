"""An artifact's manifest, and its form as JSON, which docs/deployment.md describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from eltc.base import dtypes, signature, symbolic
from eltc.base.dtypes import DType
from eltc.base.layout import Layout
from eltc.base.signature import Signature
from eltc.base.symbolic import Condition
from eltc.base.weak import Fit
from eltc.runtime.descriptor import Buffer, DispatchCall, LaunchDescriptor, Slabs

FORMAT = 2
Json: TypeAlias = Mapping[str, Any]


class Requirements(NamedTuple):
    """What a machine needs to run a build."""

    architecture: str  # a CPU's, or "vulkan"
    features: tuple[str, ...]
    workgroup_size: int | None = None
    bindings: int | None = None

    def to_json(self) -> Json:
        return {key: value for key, value in self._asdict().items() if value is not None}

    @classmethod
    def from_json(cls, data: Json) -> Requirements:
        return cls(**data)._replace(features=tuple(data["features"]))


class Source(NamedTuple):
    """An export as plain data, from which any later release can build it again."""

    name: str
    parameters: Sequence[str]
    arguments: Sequence[Signature]
    fast: bool
    graph: Json  # as `eltc.graph.serialization` writes it


class NumberCheck(NamedTuple):
    """A use of a Python number that refuses some values: the arguments of `weak.fit`."""

    position: int  # of the number among the function's arguments
    dtype: DType
    how: Fit
    where: str


class FunctionEntry(NamedTuple):
    source: Source
    results: Sequence[str]  # signatures, whose dimensions may be formulas
    returns_tuple: bool
    conditions: Sequence[Condition]
    checks: Sequence[NumberCheck]
    launch: LaunchDescriptor
    constants: Sequence[tuple[int, int]]  # for each of `launch.embedded`, its offset in the file and its length

    def __str__(self) -> str:
        """Such as `name(a: float32[n]) -> float32[n]`."""
        arguments = ", ".join(f"{name}: {each}" for name, each in zip(self.source.parameters, self.source.arguments))
        return f"{self.source.name}({arguments}) -> {', '.join(self.results)}"

    def to_json(self) -> Json:
        return self.source._asdict() | {
            "arguments": [*map(str, self.source.arguments)],
            "results": self.results,
            "returns_tuple": self.returns_tuple,
            "conditions": [[symbolic.to_json(zero), message] for zero, message in self.conditions],
            "checks": [[position, dtype.name, how.value, where] for position, dtype, how, where in self.checks],
            "interface": {**_launch_to_json(self.launch), "constants": self.constants},
        }

    @classmethod
    def from_json(cls, data: Json) -> FunctionEntry:
        arguments = [*map(signature.parse, data["arguments"])]
        interface = data["interface"] if "dispatches" in data["interface"] else _from_format_1(data["interface"])
        return cls(
            Source(data["name"], data["parameters"], arguments, data["fast"], data["graph"]),
            data["results"],
            data["returns_tuple"],
            [Condition(symbolic.from_json(zero), message) for zero, message in data["conditions"]],
            [NumberCheck(i, dtypes.canonical(dtype), Fit(how), where) for i, dtype, how, where in data["checks"]],
            _launch_from_json(interface, arguments),
            [(offset, length) for offset, length in interface["constants"]],
        )


class Manifest(NamedTuple):
    eltc: str
    iree: str
    target: Json  # the target file's table, and the target's name
    requires: Requirements
    functions: Sequence[FunctionEntry]
    format: int = FORMAT
    checksum: str = ""

    @property
    def target_name(self) -> str:
        return str(self.target["name"])

    def to_json(self) -> Json:
        nested = {"requires": self.requires.to_json(), "functions": [entry.to_json() for entry in self.functions]}
        return {"format": self.format} | self._asdict() | nested

    @classmethod
    def from_json(cls, data: Json) -> Manifest:
        requires = Requirements.from_json(data["requires"])
        if data["format"] == 1 and {"avx2", "fma", "f16c"} <= set(requires.features):  # it uses all of x86-64-v3
            requires = requires._replace(features=(*requires.features, "bmi", "bmi2", "lzcnt", "movbe"))
        return cls(**data)._replace(
            requires=requires,
            functions=[*map(FunctionEntry.from_json, data["functions"])],
        )


def _launch_to_json(launch: LaunchDescriptor) -> Json:
    return {
        "reads": launch.keys("argument"),
        "sizes": launch.sizes,
        "results": [[layout.dtype.name, [*map(symbolic.to_json, layout.shape)]] for layout in launch.results],
        "written": launch.keys("result"),
        "scratch": [*map(symbolic.to_json, launch.scratch)],
        "work": symbolic.to_json(launch.work),
        "overwrites": sorted(launch.overwrites),
        "slab_size": launch.slabs.size if launch.slabs else None,
        "slab_steps": [*map(symbolic.to_json, launch.slabs.steps)] if launch.slabs else [],
        "dispatches": launch.dispatches and [_dispatch_to_json(call, launch) for call in launch.dispatches],
    }


def _dispatch_to_json(call: DispatchCall, launch: LaunchDescriptor) -> Json:
    return call._asdict() | {
        "bindings": [*map((*launch.buffers, *launch.embedded).index, call.bindings)],
        "constants": [*map(symbolic.to_json, call.constants)],
        "workload": [*map(symbolic.to_json, call.workload)],
        "work": symbolic.to_json(call.work),
    }


def _from_format_1(interface: Json) -> Json:
    """Brings a function of format 1 up to date.

    It records no dispatches, so only IREE can run it. It writes in place only where there is one result.
    """
    overwrites = [(key, position) for key in interface["written"] for position in interface["overwritable"]]
    return {**interface, "overwrites": overwrites, "dispatches": None, "constants": []}


def _launch_from_json(data: Json, arguments: Sequence[Signature]) -> LaunchDescriptor:
    def sizes(formulas: Sequence[Any]) -> symbolic.Shape:
        return tuple(map(symbolic.from_json, formulas))

    results = tuple(Layout.dense(dtypes.canonical(dtype), sizes(shape)) for dtype, shape in data["results"])
    buffers = (
        *(Buffer("argument", key, arguments[key].dtype) for key in data["reads"]),
        *(Buffer("result", key, results[key].dtype) for key in data["written"]),
        *(Buffer("scratch", key, dtypes.U8) for key in range(len(data["scratch"]))),
    )
    embedded = tuple(Buffer("constant", key, dtypes.U8) for key in range(len(data["constants"])))

    def dispatch(call: Json) -> DispatchCall:
        bindings = tuple(map((*buffers, *embedded).__getitem__, call["bindings"]))
        formulas = sizes(call["constants"]), sizes(call["workload"]), symbolic.from_json(call["work"])
        return DispatchCall(call["executable"], bindings, call["written"], *formulas)

    return LaunchDescriptor(
        buffers=buffers,
        embedded=embedded,
        sizes=tuple(data["sizes"]),
        results=results,
        scratch=sizes(data["scratch"]),
        dispatches=None if data["dispatches"] is None else tuple(map(dispatch, data["dispatches"])),
        work=symbolic.from_json(data["work"]),
        overwrites=frozenset((key, position) for key, position in data["overwrites"]),
        slabs=Slabs(data["slab_size"], sizes(data["slab_steps"])) if data["slab_size"] else None,
    )
