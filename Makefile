PYTHON = .venv/bin/python

.PHONY: test test-model lint format setup lock

test: lint
	$(PYTHON) -m pytest -n auto --ignore=tests/real_model

test-model: setup
	$(PYTHON) -m pytest tests/real_model tests/local

lint: setup
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

format: setup
	$(PYTHON) -m ruff check --fix-only .
	$(PYTHON) -m ruff format .

setup:
	@./agent --help >/dev/null

# Keeps the pins that still fit. `make lock ARGS=--upgrade` moves them all.
lock: setup
	$(PYTHON) -m uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--quiet --no-annotate --custom-compile-command 'make lock' --output-file requirements.lock $(ARGS)
