PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet --constraint constraints.txt

.PHONY: run test test-quick test-gpu lint lock

# Serves the bundled model, or BACKEND=http://localhost:8000, or CONFIG=weir.yaml. ARGS go to `weir serve`.
run: .venv/has-$(if $(BACKEND),gateway,local)
	@exec $(BIN)/weir serve $(if $(BACKEND),--backend '$(BACKEND)') $(if $(CONFIG),--config '$(CONFIG)') $(ARGS)

test: .venv/has-test
	$(BIN)/pytest $(ARGS)

# Those that start no process and load no model, on every core.
test-quick: .venv/has-test
	$(BIN)/pytest --quiet --numprocesses auto -m 'not slow' tests/adapters tests/gateway tests/golden tests/normalizers $(ARGS)

# On the machine's own Python, which needs the engine's libraries and pytest, but no pydantic and no network.
test-gpu:
	$(PYTHON) -m pytest --confcutdir tests/local_engine tests/local_engine/test_gpu.py
	$(PYTHON) -m benchmarks.engine --device cuda --random-weights

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("weir needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-gateway: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing weir.'
	@$(PIP) --editable .
	@touch $@

.venv/has-local: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing weir and torch. The first time, this takes a few minutes.'
	@$(PIP) --editable '.[local]'
	@touch .venv/has-gateway $@

.venv/has-test: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing weir, torch and the test tools. The first time, this takes a few minutes.'
	@$(PIP) --editable '.[local,test]'
	@touch .venv/has-gateway .venv/has-local $@

# Locks everything at its newest version, except torch. torch chooses its own CUDA packages.
lock:
	$(PYTHON) -m venv --clear .cache/lock
	.cache/lock/bin/pip install --quiet '.[local,test]' torch==2.13.0
	{ echo '# Made by `make lock`.'; .cache/lock/bin/pip list --format freeze \
		| grep -viE '^(weir-gateway|pip|setuptools|triton|nvidia-.*|cuda-.*)==' | sed 's/+cpu$$//'; } > constraints.txt
