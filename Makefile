PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint

install: .venv/product .venv/kernels

demo: install
	$(BIN)/cogs demo --out out/demo --overwrite

test: lint .venv/kernels
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/product
	$(INSTALL) --editable '.[dev]'
	touch $@

# Numba notices a change to a kernel's own file, but not to the files that it calls into.
.venv/kernels: $(shell find src/cogs_core -name '*.py') | .venv/product
	find src -name '*.nb[ic]' -delete
	touch $@
