"""What import-linter's contracts in pyproject.toml cannot say."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp

import eltc
from support.paths import DATA, ROOT, TESTS


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checkers count too. A C extension looks like its own package."""
    graph = grimp.build_graph("eltc", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_few_modules_lie_loose():
    assert len(list(Path(eltc.__file__).parent.glob("*.py"))) <= 6


def test_loading_an_artifact_does_not_load_the_tracer():
    code = "import eltc, sys; eltc.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, DATA / "format1"], text=True)
    folders = {name.split(".")[1] for name in loaded.split() if name.startswith("eltc.")}
    assert "runtime" in folders and folders.isdisjoint({"scalar", "graph", "ops", "lowering", "backends", "compiler"})


def test_every_public_name_resolves_and_is_listed():
    assert all(getattr(eltc, name) is not None for name in eltc.__all__)
    assert set(eltc.__all__) <= set(dir(eltc))


def test_the_tests_mirror_the_package():
    folders = {path.parent.name for path in (ROOT / "eltc").glob("*/__init__.py")} - {"numpy"}
    assert {path.parent.name for path in TESTS.rglob("test_*.py")} <= folders | {"numpy_layer", "project"}


def test_the_docs_name_test_files_that_exist():
    named = {
        name for page in (ROOT / "docs").glob("*.md") for name in re.findall(r"test_\w+\.py", page.read_text("utf-8"))
    }
    assert named and named <= {path.name for path in TESTS.rglob("test_*.py")}
