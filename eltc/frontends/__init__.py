"""Other ways to write or call a kernel: expression strings, ONNX models and Dask arrays."""

from typing import Any

from eltc.base.foreign import FRONT_ENDS, FrontEnd
from eltc.frontends.recognition import is_lazy


def _call_on_dask_arrays(call: Any) -> Any:
    from eltc.frontends.dask import lazy_call  # Dask is an extra

    return lazy_call(call)


FRONT_ENDS.append(FrontEnd(is_lazy, _call_on_dask_arrays))
