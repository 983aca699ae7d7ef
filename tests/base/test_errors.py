"""The public exceptions, and where warnings point."""

import inspect

import numpy as np
import pytest

import eltc
from eltc.base import errors


def test_every_exception_is_public():
    classes = [name for name, value in vars(errors).items() if inspect.isclass(value) and issubclass(value, Exception)]
    assert set(classes) - set(eltc.__all__) == {"NeedsValues"}  # which users catch as a TraceError


def test_a_missing_argument_is_a_call_error():
    with pytest.raises(eltc.CallError):
        eltc.jit(lambda x, y: x + y)(np.ones(3))


def test_a_warning_points_at_the_first_line_outside_eltc():
    with pytest.warns(eltc.SemanticsWarning) as caught:
        errors.warn("careful")
    assert (caught[0].filename, caught[0].lineno) == (__file__, inspect.currentframe().f_lineno - 1)
