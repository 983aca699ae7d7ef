"""What does not work inside a kernel, why, and what gives the same values."""

from __future__ import annotations

from typing import NoReturn

from eltc.base.errors import TraceError

_OUTSIDE = "Call it outside, and pass its result in."
# The reason and the advice, for NumPy's names.
REFUSED = {
    f"it sorts; max, argmax and searchsorted work. {_OUTSIDE}": (
        "sort argsort partition argpartition lexsort median nanmedian percentile nanpercentile quantile nanquantile "
        "unique"
    ),
    f"it is a scan; sum and diff work. {_OUTSIDE}": (
        "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod unwrap accumulate reduceat"
    ),
    f"it is a convolution; for a few taps, add up weighted slices. {_OUTSIDE}": "convolve correlate",
    f"the length of its result depends on the values. {_OUTSIDE}": "argwhere trim_zeros",
    f"it scatters. {_OUTSIDE}": "at place put bincount histogram",
    "a kernel has no values for Python while it is traced. Return the array, and convert it outside.": (
        "tolist tobytes"
    ),
    "eltc has no dates and times. View them as int64.": "isnat",
}


def refuse(shown: str, name: str) -> NoReturn:
    why = next((f": {why}" for why, names in REFUSED.items() if name in names.split()), f". {_OUTSIDE}")
    raise TraceError(f"{shown} does not work inside a kernel{why}")
