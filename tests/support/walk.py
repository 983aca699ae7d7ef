"""Follows a plan's addresses with NumPy, which checks thousands of layouts without compiling any."""

import numpy as np

from eltc.api.call_cache import specialize
from eltc.base import symbolic
from eltc.runtime.arrays import buffer_of


def _indexes(address, extents, sizes):
    counters = {f"#{axis}": grid for axis, grid in enumerate(np.indices(extents, sparse=True))}
    functions = {**symbolic.FUNCTIONS, "min": np.minimum, "max": np.maximum}
    places = symbolic.fold(address.expression(), lambda atom: (sizes | counters)[atom.text], int, functions)
    return np.broadcast_to(places, extents)


def walk(kernel, *args, **options):
    """For each array that a kernel with one result reads: the element that it reads for each of the result's."""
    call = specialize(kernel._traced(args, options))
    (layout,), sizes = call.plan.results, call.plan.values
    seen, writes = {}, np.zeros(int(np.prod(layout.shape)), int)
    for dispatch in call.function.scheduled.code.dispatches:
        extents, stage = [symbolic.evaluate(extent, sizes) for extent in dispatch.extents], dispatch.stage
        written = _indexes(stage.writes[0].address, extents, sizes)
        np.add.at(writes, written, 1)
        for i, (buffer, address) in enumerate(stage.reads):
            readable = call.accesses[buffer.key].readable(args[buffer.key])
            memory = buffer_of(readable, call.accesses[buffer.key].layout).view(buffer.dtype)
            places = _indexes(address, extents, sizes)
            assert (places >= 0).all()
            seen.setdefault(i, np.zeros(writes.size, buffer.dtype))[written] = memory[places]
    assert (writes == 1).all()
    return [
        np.ndarray(layout.shape, flat.dtype, flat, 0, layout._replace(dtype=flat.dtype).byte_strides)
        for flat in seen.values()
    ]
