PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/python -m run.train --dataset sample --preset tiny --out runs/demo
	$(BIN)/python -m run.generate --run runs/demo --num 5

test: $(VENV)/.installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
