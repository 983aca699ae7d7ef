"""onnxruntime's CPU provider, with all its graph optimizations: `run`, or an I/O binding for out=.

It has no step in place.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from benchmarks.runners import onnx_models
from benchmarks.runners.case import Call, Case, Unsupported


def _bound(session: onnxruntime.InferenceSession, inputs: Mapping[str, np.ndarray], out: np.ndarray) -> Call:
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, {"y": out})):
        for name, array in arrays.items():
            bind(name, "cpu", 0, onnx_models.element_type(array), array.shape, array.ctypes.data)

    def run() -> np.ndarray:
        session.run_with_iobinding(binding)
        return out  # the binding has only its address

    return Call(run)


def prepare(case: Case) -> Iterator[Call]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = case.threads, 4
    refusal = None
    for model, inputs in onnx_models.models(case):
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except NoKernel as error:
            refusal = str(error).rpartition(" : ")[2]
            continue
        if case.out is None and case.expected.dtype.name != "bfloat16":  # which `run` does not take
            yield Call(functools.partial(session.run, [*onnx_models.outputs(case)], inputs))
        else:
            yield _bound(session, inputs, case.destination())
    if refusal:
        raise Unsupported(refusal)
