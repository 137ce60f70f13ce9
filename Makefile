PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: setup demo bytecode test test-all lint docs

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/neuralcf demo

# Many tests start Python. Where PYTHONDONTWRITEBYTECODE is set, each start would compile the source again.
bytecode: setup
	$(BIN)/python -m compileall -q src

test: bytecode
	$(PYTEST) -m "not system"

test-all: bytecode
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: setup
	$(BIN)/mkdocs build --strict
