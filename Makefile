# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test soak lint docs oldest

demo: .venv/core
	$(BIN)/withstand demo

test: .venv/test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# SOAK="--seed S --rows N" repeats or shortens a run.
soak: .venv/test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.property.soak $(SOAK)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
	@echo "Open build/docs/index.html"

# The demo, with each dependency at its lower bound. Those releases need Python 3.11 or 3.12.
oldest:
	$(PYTHON) -m venv --clear build/oldest
	$(PYTHON) -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
		< pyproject.toml | sed 's/>=/==/' > build/oldest/bounds.txt
	build/oldest/bin/pip install --quiet --no-compile --requirement build/oldest/bounds.txt .
	build/oldest/bin/withstand demo --out build/oldest/demo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/lint .venv/docs: .venv/%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
