PYTHON ?= python3
BIN := .venv/bin

.PHONY: chat ui serve test lint

chat: .venv/base
	@$(BIN)/turnkeep chat $(ARGS)

ui: .venv/serve
	@$(BIN)/turnkeep ui $(ARGS)

serve: .venv/dev
	LANGGRAPH_CLI_NO_ANALYTICS=1 $(BIN)/langgraph dev $(ARGS)

# Needs no key, server or download. .ci/run runs the marked tests as well.
test: .venv/dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not (download or browser or services or packaging)" $(ARGS)

lint: .venv/ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "turnkeep needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	@echo "Installing turnkeep into .venv ..." >&2
	@$(BIN)/python -m pip install --quiet -e . >&2
	@touch $@

.venv/serve .venv/dev .venv/ci: pyproject.toml | $(BIN)/python
	@echo "Installing turnkeep[$(@F)] into .venv ..." >&2
	@$(BIN)/python -m pip install --quiet -e '.[$(@F)]' >&2
	@touch $@ .venv/base .venv/serve
