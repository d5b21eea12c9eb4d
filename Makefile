PYTHON ?= python3
BIN := .venv/bin
EXTRAS := bedrock,local,mcp,otel,postgres,proxy,temporal,vertex
QUESTION := Convert 26.2 miles to kilometers, and count the days from 2024-01-15 to 2024-03-01.
QUICK := not (model or conformance or slow or service)
CORPUS ?= ../shared/corpus

# The tests start many processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-frameworks lint bench

demo: .venv/product
	$(BIN)/toolcast run examples/tools.py "$(QUESTION)"

test: .venv/checks
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(if $(ALL),,-m "$(QUICK)")

test-frameworks: .venv-frameworks/checks
	.venv-frameworks/bin/python -m mypy --follow-imports silent $$(find src/toolcast/adapters -name '*.py')
	.venv-frameworks/bin/python -m pytest tests/adapters

lint: .venv/checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/peers
	.venv-bench/bin/python -m benchmarks.compare --corpus $(CORPUS) $(BENCH)
	.venv-bench/bin/python -m benchmarks.growth

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[local]"
	touch $@

.venv/checks: .venv/product
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]" --group test --group lint
	touch $@

# uv installs so many packages much sooner than pip.
.venv-frameworks/checks: pyproject.toml
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/pip install --quiet uv
	.venv-frameworks/bin/uv pip install --quiet --python .venv-frameworks --editable . --group frameworks
	touch $@

.venv-bench/peers: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet "pip>=25.1"
	.venv-bench/bin/pip install --quiet --editable . --group bench
	touch $@
