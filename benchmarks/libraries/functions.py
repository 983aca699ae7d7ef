"""The functions, and the arguments that each is called with. Scans, sorts and large products are not among them."""

from __future__ import annotations

import functools
import math
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Maker = Callable[[np.random.Generator, int], np.ndarray]  # of an operand with about so many elements


class LibraryFunction(NamedTuple):
    name: str  # as for an import
    operands: tuple[Maker, ...]
    options: dict[str, Any]  # keywords that are compiled in

    def load(self) -> Callable[..., Any]:
        function = pkgutil.resolve_name(self.name)
        return functools.partial(function, **self.options) if self.options else function

    def arguments(self, size: int, seed: int = 0) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        return [make(rng, size) for make in self.operands]


def _between(low: float, high: float, *inner: int, dtype: str = "float64") -> Maker:
    return lambda rng, size: rng.uniform(low, high, (max(size // math.prod(inner), 2), *inner)).astype(dtype)


def _in(module: str, **functions: tuple[Any, ...] | Maker) -> list[LibraryFunction]:
    """Each has its operands, and then perhaps a dict of options."""
    found = []
    for name, given in functions.items():
        *operands, last = given if isinstance(given, tuple) else [given]
        options = last if isinstance(last, dict) else {}
        found.append(LibraryFunction(f"{module}.{name}", tuple(operands if options else [*operands, last]), options))
    return found


_PHOTO, _RGB = _between(0, 256, 40, 3, dtype="uint8"), _between(0.01, 1, 40, 3, dtype="float32")
_GREY, _COLOURS = _between(0, 1, 120, dtype="float32"), _between(0.01, 1, 3)
_UNIT, _SIGNED, _ROWS = _between(0.01, 0.99), _between(-4, 4), _between(0.01, 1, 100)
_ZENITH, _AZIMUTH, _SUN, _SKY = _between(0, 89), _between(0, 360), _between(0, 900), _between(10, 300)
_CELSIUS, _KELVIN, _DEW_POINT = _between(-10, 40), _between(280, 315), _between(265, 280)
_HUMIDITY, _WIND, _PASCAL, _VAPOUR = _between(10, 95), _between(0.5, 15), _between(7e4, 1.03e5), _between(1e-3, 0.015)
_HERTZ, _SPECTRUM = _between(20, 8000), _between(0, 10, 100, dtype="float32")

FUNCTIONS = [
    *_in(
        "skimage.color",
        rgb2gray=_PHOTO,
        rgb2hsv=_RGB,
        hsv2rgb=_RGB,
        rgb2xyz=_RGB,
        xyz2rgb=_RGB,
        rgb2lab=_PHOTO,
        lab2rgb=_between(20, 40, 40, 3),
        rgb2luv=_RGB,
        rgb2ycbcr=_PHOTO,
        rgb2hed=_RGB,
        lab2lch=_between(-50, 90, 40, 3),
        rgba2rgb=_between(0, 1, 30, 4),
        deltaE_cie76=(_between(0, 90, 40, 3),) * 2,
        deltaE_ciede2000=(_between(0, 90, 40, 3),) * 2,
    ),
    *_in(
        "skimage.exposure",
        adjust_gamma=(_GREY, {"gamma": 0.6}),
        adjust_log=_GREY,
        adjust_sigmoid=_GREY,
        rescale_intensity=_GREY,
    ),
    *_in("skimage.util", img_as_float32=_PHOTO, img_as_ubyte=_GREY),
    *_in("skimage.metrics", mean_squared_error=(_GREY, _GREY), peak_signal_noise_ratio=(_GREY, _GREY)),
    *_in(
        "pvlib.atmosphere",
        get_relative_airmass=_ZENITH,
        alt2pres=_between(0, 4000),
        gueymard94_pw=(_CELSIUS, _HUMIDITY),
    ),
    *_in(
        "pvlib.irradiance",
        aoi=(_ZENITH, _AZIMUTH, _ZENITH, _AZIMUTH),
        haydavies=(_ZENITH, _AZIMUTH, _SKY, _SUN, _between(1320, 1410), _ZENITH, _AZIMUTH),
        perez=(_ZENITH, _AZIMUTH, _SKY, _SUN, _between(1320, 1410), _ZENITH, _AZIMUTH, _between(1, 10)),
        poa_components=(_ZENITH, _SUN, _SKY, _SKY),
        clearness_index=(_SUN, _ZENITH, _between(1320, 1410)),
    ),
    *_in("pvlib.iam", ashrae=_ZENITH, physical=_ZENITH, martin_ruiz=_ZENITH),
    *_in("pvlib.temperature", faiman=(_SUN, _CELSIUS, _WIND)),
    *_in("pvlib.clearsky", simplified_solis=_ZENITH),
    *_in("pvlib.inverter", pvwatts=(_between(0, 5000), {"pdc0": 5000.0})),
    *_in(
        "colour",
        sRGB_to_XYZ=_COLOURS,
        XYZ_to_sRGB=_COLOURS,
        XYZ_to_Lab=_COLOURS,
        Lab_to_XYZ=_between(5, 60, 3),
        XYZ_to_xyY=_COLOURS,
        XYZ_to_Oklab=_COLOURS,
        RGB_to_HSV=_COLOURS,
        RGB_to_YCbCr=_COLOURS,
    ),
    *_in("colour.models", eotf_sRGB=_UNIT, eotf_inverse_ST2084=_between(0, 1000), oetf_BT709=_UNIT),
    *_in("colour.difference", delta_E_CIE2000=(_between(0, 90, 3),) * 2),
    *_in(
        "librosa",
        power_to_db=_SPECTRUM,
        amplitude_to_db=_SPECTRUM,
        db_to_amplitude=_between(-80, 0),
        hz_to_mel=_HERTZ,
        mel_to_hz=_between(0, 45),
        hz_to_midi=_HERTZ,
        A_weighting=_HERTZ,
        mu_compress=_between(-1, 1),
        mu_expand=(_between(-1, 1), {"quantize": False}),
    ),
    *_in("librosa.util", normalize=_SPECTRUM, softmask=(_SPECTRUM, _SPECTRUM)),
    *_in(
        "scipy.special",
        softmax=(_ROWS, {"axis": 1}),
        log_softmax=(_ROWS, {"axis": 1}),
        logsumexp=(_ROWS, {"axis": 1}),
    ),
    *_in(
        "scipy.stats",
        zscore=(_ROWS, {"axis": 1}),
        entropy=(_ROWS, {"axis": 1}),
        gmean=(_ROWS, {"axis": 1}),
        skew=(_ROWS, {"axis": 1}),
    ),
    *_in("scipy.integrate", trapezoid=_ROWS),
    *_in("scipy.spatial.distance", jensenshannon=(_ROWS, _ROWS, {"axis": 1})),
    *_in("scipy.constants", convert_temperature=(_CELSIUS, {"old_scale": "C", "new_scale": "F"})),
    *_in("sklearn.utils.extmath", softmax=_ROWS),
    *_in("sklearn.preprocessing", normalize=(_ROWS, {"norm": "l1"})),
    *_in("sklearn.metrics.pairwise", paired_manhattan_distances=(_ROWS, _ROWS)),
    *_in(
        "thermofeel",
        calculate_relative_humidity_percent=(_KELVIN, _DEW_POINT),
        calculate_saturation_vapour_pressure=_KELVIN,
        calculate_wbt=(_KELVIN, _HUMIDITY),
        calculate_humidex=(_KELVIN, _DEW_POINT),
        calculate_wind_chill=(_DEW_POINT, _WIND),
        calculate_heat_index_simplified=(_KELVIN, _HUMIDITY),
        calculate_heat_index_adjusted=(_KELVIN, _DEW_POINT),
        calculate_utci=(_KELVIN, _WIND, _KELVIN, _DEW_POINT),
    ),
    *_in(
        "earthkit.meteo.thermo.array",
        saturation_vapour_pressure=_between(230, 310),
        specific_humidity_from_dewpoint=(_DEW_POINT, _PASCAL),
        relative_humidity_from_specific_humidity=(_KELVIN, _VAPOUR, _PASCAL),
        potential_temperature=(_KELVIN, _PASCAL),
        ept_from_dewpoint=(_KELVIN, _DEW_POINT, _PASCAL),
    ),
    *_in("earthkit.meteo.wind.array", xy_to_polar=(_SIGNED, _SIGNED)),
]
