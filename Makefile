PYTHON ?= python3
BIN := .venv/bin

# Two processes that each start a thread for every core are many times slower at numpy's products.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal

.PHONY: demo test test-long test-models lint bench

demo: .venv/installed
	$(BIN)/gemmini-sim matmul 512 512 512

test: .venv/installed-dev
	$(PYTEST) -m "not long"

test-long: .venv/installed-dev
	$(PYTEST) -m long

# These download their models.
test-models: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --capture=no tests/onnx/downloaded.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/pytest benchmarks --quiet --tb=line --benchmark-quiet $(BENCH_FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/installed
