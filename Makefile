PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := diagtools/failures/all2all_prepare_workspace/example.txt
# PyTorch builds no wheel for Intel Macs. There, the reproducers say that torch is missing.
TORCH := torch==2.13.0; sys_platform != "darwin" or platform_machine != "x86_64"

.PHONY: proof demo test lint docs notebooks release benchmark fuzz record

# GIT names a clone of vLLM, to read in place of GitHub.
proof: .venv/ready
	$(BIN)/diagtools replay examples/b200/report.txt --model-dir examples/b200/model \
		--find-cause --pr 28561 -o proof.md $(if $(GIT),--git $(GIT))

demo: .venv/ready
	$(BIN)/diagtools triage $(EXAMPLE) --reproduce -o triage.ipynb

# The tests start diagtools hundreds of times. Where PYTHONDONTWRITEBYTECODE is set, each start would compile it.
test: .venv/ready
	$(BIN)/python -m compileall -q diagtools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.failures_page --check docs/failures.md

docs: .venv/ready
	$(BIN)/python -m scripts.failures_page docs/failures.md

notebooks: .venv/ready
	$(BIN)/diagtools triage $(EXAMPLE) --reproduce -o notebooks/example-triage.ipynb
	$(BIN)/python -m scripts.refresh_notebooks notebooks/[0-9]*.ipynb notebooks/walk-throughs/*.ipynb

# After an upstream release. The tests then hold what was written by hand to that release's code.
release: .venv/ready
	$(BIN)/python -m scripts.write_release_tables
	$(BIN)/python -m scripts.write_vocabulary
	CI=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m newest_release

benchmark: .venv/ready
	$(BIN)/python -m benchmarks.collect
	$(BIN)/python -m benchmarks.report_to_notebook
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.triage
	$(BIN)/python -m benchmarks.backlog
	$(BIN)/python -m benchmarks.redact
	$(BIN)/python -m benchmarks.panel
	$(BIN)/python -m benchmarks.replay
	$(BIN)/python -m benchmarks.request_speed
	$(BIN)/python -m benchmarks.commits
	$(BIN)/python -m benchmarks.architectures

fuzz: .venv/ready
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m benchmarks.fuzz .fuzz -max_total_time=1200

# On a GPU host, with its own Python. It ends with a real illegal memory access.
record:
	$(PYTHON) -m diagtools record diagtools/tasks/recorded --allow-gpu-fault

.venv/ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@
