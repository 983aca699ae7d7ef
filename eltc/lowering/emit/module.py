"""A module's host functions, which are made from launch descriptors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.base import dtypes, symbolic
from eltc.base.signature import Signature
from eltc.base.symbolic import Shape
from eltc.lowering.backend import Backend
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import element_type
from eltc.lowering.forms.dispatches import Scheduled
from eltc.lowering.forms.mlir import (
    Dimension,
    DispatchCode,
    HostBody,
    HostCall,
    IntoFunction,
    MlirModule,
    Padded,
    PlainFunction,
    Tensor,
)
from eltc.lowering.forms.nests import Nests
from eltc.lowering.forms.request import Request
from eltc.runtime.descriptor import OPAQUE_ONE, Buffer, LaunchDescriptor, entry_name

_PADDING = 64  # IREE packs constants and temporaries end to end, so their sizes keep the next one aligned
_NOT_A_SPLAT = b"\0\1"  # IREE stores one byte of a constant whose bytes are all equal, and the launcher needs them all
_ONE = {OPAQUE_ONE: "opaque_one"}
_FLOAT_NAMES = {dtypes.F16: "f16", dtypes.BF16: "bf16"}


class LoweredFunction(NamedTuple):
    """A function in each of its forms."""

    request: Request  # after the passes
    nests: Nests
    scheduled: Scheduled
    launch: LaunchDescriptor


def emit_module(
    functions: Sequence[LoweredFunction], executables: Sequence[DispatchCode], backend: Backend
) -> MlirModule:
    constants: list[str] = []
    defined: list[tuple[IntoFunction, PlainFunction | None]] = []
    for function in functions:
        embedded: dict[Buffer, Tensor] = {}
        for buffer in function.launch.embedded:
            data = function.nests.constants[buffer.key].tobytes()
            data += _NOT_A_SPLAT + bytes(-(len(data) + len(_NOT_A_SPLAT)) % _PADDING)
            embedded[buffer] = Tensor(str(buffer), "i8", [len(data)], [], constant=len(constants))
            constants.append(data.hex().upper())
        signatures = function.request.signatures
        plain = None if signatures is None else _plain_function(function, signatures, embedded, backend)
        defined.append((_into_function(function.request.name, function.launch, embedded), plain))
    features = sorted({name for executable in executables for name in executable.body.features})
    return MlirModule(backend.kind, backend.template_options(), features, executables, constants, defined)


def _host_body(name: str, launch: LaunchDescriptor, tensors: Mapping[Buffer, Tensor], code: IndexCode) -> HostBody:
    current, calls, dispatches = dict(tensors), [], launch.dispatches or ()
    last_write = {buffer: n for n, call in enumerate(dispatches) for buffer in call.outputs}
    for number, call in enumerate(dispatches):
        workload, parameters = ([*map(code.emit, sizes)] for sizes in (call.workload, call.constants))
        operands = [current[buffer] for buffer in call.bindings]
        # IREE may move a write before an earlier read of its tensor. So such a read gives the tensor on as a result.
        tied = [buffer for buffer in call.bindings if last_write.get(buffer, -1) >= number]
        calls.append(HostCall(call.executable, workload, parameters, operands, [current[buffer] for buffer in tied]))
        for i, buffer in enumerate(tied):
            current[buffer] = current[buffer]._replace(name=f"call{number}#{i}")
    results = [tensor for buffer, tensor in current.items() if buffer.role == "result"]
    return HostBody(list(name.encode()), [tensors[buffer] for buffer in launch.embedded], code.steps, calls, results)


def _into_function(name: str, launch: LaunchDescriptor, embedded: Mapping[Buffer, Tensor]) -> IntoFunction:
    code = IndexCode("t", _ONE | {size: f"size{i}" for i, size in enumerate(launch.sizes)})
    passed = {b: Tensor(str(b), "i8", [None], [f"{b}_length"], written=b.is_written) for b in launch.buffers}
    body = _host_body(entry_name(name), launch, {**passed, **embedded}, code)
    return IntoFunction(body, list(passed.values()), len(launch.sizes))


def _public_tensor(buffer: Buffer, shape: Shape, code: IndexCode) -> Tensor:
    element = _FLOAT_NAMES.get(buffer.dtype, element_type(buffer.dtype))
    return Tensor(
        str(buffer),
        element,
        [size if isinstance(size, int) else None for size in shape],
        [code.emit(size) for size in shape if not isinstance(size, int)],
        public_type=f"u{element}" if buffer.dtype in dtypes.UNSIGNED else element,
    )


def _plain_function(
    function: LoweredFunction, arguments: Sequence[Signature], embedded: Mapping[Buffer, Tensor], backend: Backend
) -> PlainFunction:
    dimensions: dict[str, Dimension] = {}
    for position, argument in enumerate(arguments):
        for axis, size in enumerate(argument.shape):
            if not isinstance(size, int):
                dimensions.setdefault(str(size), Dimension(f"size{len(dimensions)}", position, axis))
    code = IndexCode("t", _ONE | {size: dimension.name for size, dimension in dimensions.items()})
    shapes = {Buffer("argument", i, argument.dtype): argument.shape for i, argument in enumerate(arguments)}
    shapes |= {Buffer("result", key, result.dtype): result.shape for key, result in enumerate(function.launch.results)}
    for key, scratch in enumerate(function.nests.scratch):
        shapes[Buffer("scratch", key, scratch.dtype)] = (symbolic.ceildiv(scratch.shape[0], _PADDING) * _PADDING,)
    tensors = {buffer: _public_tensor(buffer, shape, code) for buffer, shape in shapes.items()}
    padded: dict[Buffer, Padded] = {}
    for buffer in function.launch.buffers:
        count, per_word = symbolic.product(shapes[buffer]), max(backend.word_bytes // buffer.dtype.itemsize, 1)
        if count % per_word != 0:
            room = code.emit(symbolic.ceildiv(count, per_word) * per_word)
            words = Tensor(f"{buffer}_words", tensors[buffer].type, [None], [room], written=buffer.is_written)
            padded[buffer] = Padded(tensors[buffer], words, code.emit(count))
    bound = tensors | {buffer: each.words for buffer, each in padded.items()}
    body = _host_body(function.request.name, function.launch, {**bound, **embedded}, code)
    written = dict(zip((buffer for buffer in bound if buffer.role == "result"), body.results))
    return PlainFunction(
        body,
        list(dimensions.values()),
        arguments=[tensor for buffer, tensor in tensors.items() if buffer.role == "argument"],
        allocated=[tensor for buffer, tensor in bound.items() if buffer.is_written],
        conditions=[code.emit(condition.zero) for condition in function.nests.conditions],
        results=[tensors[buffer] if buffer in padded else last for buffer, last in written.items()],
        padded=[each._replace(words=written.get(buffer, each.words)) for buffer, each in padded.items()],
    )
