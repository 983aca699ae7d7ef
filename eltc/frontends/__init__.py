"""Other ways to write or call a kernel: expression strings, ONNX models, Dask, xarray, pandas and PyTorch."""

from typing import Any

from eltc.base.foreign import FRONT_ENDS, WRAPPERS, FrontEnd, Wrapper
from eltc.frontends.recognition import has_index, has_named_dimensions, is_lazy


def _call_on_dask_arrays(call: Any) -> Any:
    from eltc.frontends.dask.calls import lazy_call  # Dask is an extra

    return lazy_call(call)


def _call_on_data_arrays(*call: Any) -> Any:
    from eltc.frontends.labelled.xarray_calls import call_by_name

    return call_by_name(*call)


def _call_on_pandas_arrays(*call: Any) -> Any:
    from eltc.frontends.labelled.pandas import call_by_position

    return call_by_position(*call)


FRONT_ENDS.append(FrontEnd(is_lazy, _call_on_dask_arrays))
WRAPPERS.append(Wrapper(has_named_dimensions, _call_on_data_arrays))
WRAPPERS.append(Wrapper(has_index, _call_on_pandas_arrays))
