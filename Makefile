PYTHON ?= python3
PORT ?= 19092
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo demo-kafka test quick lint bench broker

demo: .venv/installed
	$(BIN)/python -m examples.demo

demo-kafka: .venv/installed-dev
	$(BIN)/python -m examples.demo_kafka $(THRESHOLD)

test: .venv/installed-dev
	$(BIN)/python -m pytest $(ARGS)

quick: .venv/installed-dev
	$(BIN)/python -m pytest -m "not slow and not kafka" $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

broker: .venv/installed-dev
	@exec $(BIN)/python -m tests.kafka.broker --port $(PORT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/streamgda compile
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(BIN)/streamgda compile
	touch $@ .venv/installed
