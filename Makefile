PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint fuzz bench

demo: $(VENV)/examples.installed
	$(BIN)/python examples/image_to_int8.py $(if $(PHOTO),"$$PHOTO")

test: $(VENV)/dev.installed
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: $(VENV)/dev.installed
	ELTC_FUZZ_EXAMPLES=$(or $(EXAMPLES),500) ELTC_FUZZ_SEED=$(or $(SEED),1) $(BIN)/python -m pytest -n 2 tests/test_fuzz.py

bench: $(VENV)/bench.installed
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the checkout with the extra that the file is named after.
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
