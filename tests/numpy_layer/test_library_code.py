"""Functions of installed packages, unchanged. The benchmark's section `libraries` has them all."""

import numpy as np
import pytest

import eltc
from benchmarks.libraries.functions import FUNCTIONS
from benchmarks.libraries.section import difference
from support.effort import sampled

BY_NAME = {function.name: function for function in FUNCTIONS}
SAMPLE = [
    *("skimage.color.rgb2lab", "skimage.color.rgb2hsv", "skimage.color.lab2rgb", "skimage.exposure.adjust_gamma"),
    *("pvlib.irradiance.perez", "pvlib.irradiance.poa_components", "colour.sRGB_to_XYZ", "colour.RGB_to_HSV"),
    *("scipy.special.logsumexp", "scipy.stats.zscore", "scipy.stats.entropy", "thermofeel.calculate_utci"),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sampled(SAMPLE, "skimage.color.rgb2lab"))
def test_a_librarys_function(name):
    function, arguments = BY_NAME[name].load(), BY_NAME[name].arguments(1000)
    assert difference(eltc.jit(function)(*arguments), function(*arguments), arguments) is None


def test_a_librarys_own_check_of_its_input():
    kernel, image = eltc.jit(BY_NAME["skimage.exposure.adjust_log"].load()), np.ones((4, 4), np.float32)
    assert (kernel.reference(image) == 1).all()
    with pytest.raises(ValueError, match="non-negative values"):
        kernel.reference(-image)
