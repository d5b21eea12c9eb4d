PYTHON ?= python3
BIN := .venv/bin
QUESTION := What is 1234 multiplied by 5678?

.PHONY: demo test lint

demo: .venv/product
	$(BIN)/toolcast run examples/tools.py "$(QUESTION)"

test: .venv/checks
	$(BIN)/pytest

lint: .venv/checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[local]"
	touch $@

.venv/checks: .venv/product
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --group test --group lint
	touch $@
