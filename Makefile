# Every target does its own set-up. Nothing is installed outside this folder.
BIN := .venv/bin
UV := $(shell command -v uv || echo .uv/bin/uv)
# Without compiled bytecode every Ray worker compiles torch anew.
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: setup peers demo test test-pipeline test-packages test-slow test-cluster test-machine gpu lint constraints

setup: .venv/.installed

peers: setup
	$(INSTALL) --constraints constraints.txt --group peers

demo: setup
	$(BIN)/raysys demo

# Few tests can keep two cores busy, so two halves run side by side.
HALVES := OMP_WAIT_POLICY=passive $(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync

test: setup
	$(HALVES) test-pipeline test-packages

test-pipeline: setup
	$(BIN)/pytest tests/pipeline

test-packages: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --ignore=tests/pipeline

CLUSTER_TESTS := tests/slow/test_cluster.py tests/slow/test_storage.py tests/slow/test_variants.py

test-slow: setup
	$(HALVES) test-cluster test-machine

test-cluster: setup
	$(BIN)/pytest -m slow $(CLUSTER_TESTS)

test-machine: setup
	$(BIN)/pytest -m slow $(addprefix --ignore=,$(CLUSTER_TESTS))

gpu: setup
	$(BIN)/python -m benchmarks.gpu

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --no-header --no-annotate --group dev \
		--output-file constraints.txt pyproject.toml

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/.installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(INSTALL) --constraints constraints.txt --editable . --group dev
# DGL has no build for this Python, but the 3.11 wheel reaches its library through ctypes and works.
	$(INSTALL) --target "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \
		--python-version 3.11 --no-deps --only-binary dgl dgl==1.1.3 \
		|| echo "DGL has no wheel for this machine. Only expert.engine=dgl needs it."
	touch $@
