"""Fixtures that all tests share. With ELTC_TEST_NO_SKIPS=1, as in CI, a skipped test fails."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

# Tests keep their compiled code beside the checkout, where later runs find it, and out of the user's cache.
os.environ["ELTC_CACHE_DIR"] = os.environ.get("ELTC_TEST_CACHE_DIR", str(Path(__file__).parent.parent / ".eltc_cache"))
os.environ.pop("ELTC_TARGET", None)
os.environ.pop("ELTC_EXECUTOR", None)
os.environ.pop("ELTC_NUM_THREADS", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every script that a test starts compiles all of eltc again

import eltc
from eltc.compiler import iree
from eltc.runtime import launcher
from eltc.runtime import vulkan as vulkan_runtime
from support.effort import EXHAUSTIVE


@pytest.fixture(autouse=True)
def _no_openmp_limit(monkeypatch):
    """Libraries that other tests use set it, for the rest of the process."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture(autouse=True)
def _usual_printing():
    """Importing colour-science makes NumPy print as it did in version 1.13, for the rest of the process."""
    with np.printoptions(legacy=False):
        yield


@pytest.fixture
def vulkan():
    if not vulkan_runtime.available():
        pytest.skip(f"no Vulkan device: {vulkan_runtime.HOW_TO_GET_ONE}")
    return "vulkan"


@pytest.fixture(params=["cpu", "vulkan"])
def target(request):
    return request.getfixturevalue("vulkan") if request.param == "vulkan" else "cpu"


@pytest.fixture
def native(monkeypatch):
    if launcher.WHY_UNAVAILABLE:
        pytest.skip(launcher.WHY_UNAVAILABLE)
    monkeypatch.setenv("ELTC_EXECUTOR", "native")


@pytest.fixture(params=["native", "iree"])
def executor(request, monkeypatch):
    if request.param == "native":
        request.getfixturevalue("native")
    monkeypatch.setenv("ELTC_EXECUTOR", request.param)
    return request.param


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows by one for each module that is compiled or read from the disk cache.

    The bytecode that IREE's executor needs of a call does not count again after the launcher's libraries.
    """
    seen, compile_module = [], iree.compile_module

    def counted(module, *args):
        libraries = [other.executables for other, *_ in seen if not other.functions]
        if not (module.functions and module.executables in libraries):
            seen.append((module, *args))
        return compile_module(module, *args)

    monkeypatch.setattr(iree, "compile_module", counted)
    return seen


def _is_exhaustive(item):
    """The marker may name parameters, as in `exhaustive(target="vulkan")`, and then holds only for those.

    A list stands for any of its values.
    """
    given = getattr(item, "callspec", None) and item.callspec.params
    return any(
        all(given[k] in (v if isinstance(v, list) else [v]) for k, v in mark.kwargs.items())
        for mark in item.iter_markers("exhaustive")
    )


def _uses_vulkan(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "vulkan" in item.fixturenames or parameters.get("target") == "vulkan"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(_uses_vulkan, items):
        item.add_marker("vulkan")
    if not EXHAUSTIVE:
        config.hook.pytest_deselected(items=[*filter(_is_exhaustive, items)])
        items[:] = [item for item in items if not _is_exhaustive(item)]


def _needs_a_missing_type(error):
    """Whether eltc has rightly refused a kernel, on a device such as SwiftShader."""
    is_refusal = isinstance(error, eltc.Error) and re.search(r"int64|float64|use multiply_add", str(error))
    return is_refusal and vulkan_runtime.available() and "int64" not in vulkan_runtime.device().abilities.features


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and _uses_vulkan(item) and _needs_a_missing_type(call.excinfo.value):
        report.outcome, report.wasxfail = "skipped", "the Vulkan device has no 64-bit types"
    elif report.skipped and os.environ.get("ELTC_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
