PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint docs bench accuracy wheel-test bytecode

run: .venv/installed ## The paper's study. Pass options as ARGS="--C 10".
	$(BIN)/cope run $(ARGS)

test: bytecode
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p cope --num-workers 2
	$(BIN)/lint-imports --no-logo --no-cache

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

bench: bytecode
	$(BIN)/python -m benchmarks speed $(ARGS)

accuracy: .venv/installed-dev
	$(BIN)/python -m benchmarks accuracy $(ARGS)

wheel-test: .venv/installed-dev
	bash .ci/wheel

# As an installed wheel has it. Under PYTHONDONTWRITEBYTECODE each process would compile cope anew.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q cope flows tasks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing cope into .venv. This takes a minute or two, once."
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	touch .venv/installed $@
