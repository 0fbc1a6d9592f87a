PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := diagtools/failures/all2all_prepare_workspace/example.txt

.PHONY: demo test lint notebooks benchmark

demo: .venv/ready
	$(BIN)/diagtools triage $(EXAMPLE) --reproduce -o triage.ipynb

test: .venv/ready
	$(BIN)/pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/ready
	$(BIN)/diagtools triage $(EXAMPLE) --reproduce -o notebooks/example-triage.ipynb

benchmark: .venv/ready
	$(BIN)/python -m benchmarks.collect
	$(BIN)/python -m benchmarks.report_to_notebook

.venv/ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable '.[dev]'
	touch $@
