PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lowest sanitize pythons aarch64 fuzz bench launcher

demo: $(VENV)/examples.installed
	$(BIN)/python examples/photo_to_tensor.py $(if $(PHOTO),"$$PHOTO")

test: $(VENV)/dev.installed launcher
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A smoke test with the oldest dependencies that pyproject.toml allows, which shadow the installed ones.
lowest: $(VENV)/dev.installed launcher
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(VENV)/lowest $$($(BIN)/python tools/lowest_versions.py)
	PYTHONPATH=$(VENV)/lowest $(BIN)/python tools/smoke_test.py

sanitize: $(VENV)/dev.installed
	tools/sanitize.sh $(BIN)/python address
	tools/sanitize.sh $(BIN)/python thread

# These two take their Pythons from conda-forge, and need micromamba.
pythons:
	.ci/pythons $(abspath $(VENV))/pythons

aarch64: $(VENV)/dev.installed
	PYTHON=$(abspath $(BIN))/python .ci/aarch64 $(abspath $(VENV))/pythons

fuzz: $(VENV)/dev.installed launcher
	ELTC_FUZZ_EXAMPLES=$(or $(EXAMPLES),500) ELTC_FUZZ_SEED=$(or $(SEED),1) $(BIN)/python -m pytest -n 2 tests/lowering/test_fuzz.py tests/lowering/test_long_programs.py

bench: $(VENV)/bench.installed
	$(BIN)/python -m benchmarks

# Builds the C launcher again after a change, with warnings as errors. Without a C compiler, its tests are skipped.
launcher: $(VENV)/dev.installed
	if command -v $(CC) >/dev/null; then $(BIN)/python hatch_build.py; fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the checkout with the extra that the file is named after.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
