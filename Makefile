PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
DEMO_EXTRA := $(if $(JAZ_MODEL),litellm,local)

.PHONY: test lint demo bench

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(DEMO_VENV)/.$(DEMO_EXTRA)
	@OMP_WAIT_POLICY=PASSIVE $(DEMO_VENV)/bin/python -m examples.demo

bench: $(VENV)/.dev
	$(BIN)/python $(INSTALL) rlms
	$(BIN)/python -m benchmarks --chart docs/speed.svg $(ARGS)

$(VENV)/bin/python $(DEMO_VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv $(@:/bin/python=)

# jaz-lang, the peer, needs Python 3.12. It asks for an mcp that smolagents cannot use, and does not need it here.
$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	$(BIN)/python $(INSTALL) --no-deps 'jaz-lang; python_version >= "3.12"' beartype
	@touch $@

$(DEMO_VENV)/.litellm $(DEMO_VENV)/.local: pyproject.toml constraints.txt | $(DEMO_VENV)/bin/python
	@$(if $(JAZ_MODEL),,echo "This downloads PyTorch (0.2 GB, or about 3 GB for Linux's CUDA build), then a 3.4 GB model.")
	$(DEMO_VENV)/bin/python $(filter-out --quiet,$(INSTALL)) --editable '.[smolagents,langgraph,$(DEMO_EXTRA)]'
	@touch $@
