PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow faults lint bench spec

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py .demo

# Many tests start Python. Where it may not write bytecode, each would compile the package again.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q kistore tests
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow

faults: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q kistore tests
	KISTORE_FAULTS=long KISTORE_TEST_TOOLS=1 KISTORE_TEST_SEQUENCES=500 \
		$(BIN)/python -m pytest -n auto --dist worksteal tests/faults tests/test_model.py tests/keys/test_model.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict kistore

# The peers were compiled when they were installed, and so is kistore for its users.
bench: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q kistore
	$(BIN)/python -m benchmarks $(ARGS)

spec: $(VENV)/.installed-dev
	$(BIN)/python spec/make_schemas.py
	$(BIN)/python spec/make_vectors.py
	$(BIN)/python -m verifier.join

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("kistore needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
