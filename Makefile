PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test test-slow lint

example: .venv/installed
	mkdir -p example
	cd example && { test -d primates || ../$(BIN)/softclock example primates; } && ../$(BIN)/softclock primates/primates.ctl
	@echo "Open example/primates.results/report.html"

test: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -n auto --maxprocesses 4 -q

test-slow: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -n auto --maxprocesses 4 -q -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev,cluster,netcdf]'
	touch $@ .venv/installed
