PYTHON ?= python3
BIN := .venv/bin
# Written last, so that an interrupted set-up is done again.
READY := .venv/.ready

.PHONY: demo setup test lint figures notebooks bench

demo: $(READY)
	$(BIN)/fairdialog run --profile demo

setup: $(READY)

# The tests' models are tiny, so two processes of one thread beat one of two. A file's tests share their runs.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: $(READY)
	$(BIN)/fairdialog figures

# For example: make bench ARGS="gpt2 --data DIR"
bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Renews the outputs that are saved in the notebooks and that nbval checks.
notebooks: $(READY)
	$(BIN)/fairdialog refresh

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or newer: make PYTHON=python3.11")'
	rm -f $@
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[test]'
	touch $@
