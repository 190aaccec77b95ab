# `make lab` opens the first tutorial and `make test` runs the tests. Each first installs what it needs into .venv.

# The first Python that is new enough.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)

# CuPy's flavour. CUDA 13 needs driver 580 and a Turing GPU or newer; 12 serves the rest, and machines with no GPU.
ifndef CUDA_MAJOR
CUDA_MAJOR := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '$$1 + 0 < 580 || $$2 + 0 < 7.5 { old = 1 } END { print (NR && !old) ? 13 : 12 }')
endif

# Where this is set, each of the tests' many processes would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
STAMP := .venv/installed-cuda$(CUDA_MAJOR)
# The tests compile the few modules that they import; pip would compile them all.
PIP_FLAGS_test := --no-compile

.PHONY: lab test lint benchmark lab-setup test-setup

lab: lab-setup
	$(BIN)/jupyter lab --allow-root $(ARGS) --ServerApp.root_dir=. notebooks/01_first_kernel.ipynb

# The workers share one cache, which is not the user's.
test: export WORKBENCH_CACHE ?= $(CURDIR)/.venv/test-cache
test: test-setup
	$(BIN)/python -m pytest -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: test-setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: test-setup
	$(BIN)/python -m pip install --quiet numba
	$(BIN)/python tests/benchmarks/speed.py $(ARGS)

lab-setup: $(STAMP)-lab .venv/installed-tools
test-setup: $(STAMP)-test .venv/installed-tools

# pip copies the highlighting extension even in an editable install, so a change to it installs again.
$(STAMP)-%: pyproject.toml $(wildcard workbench/views/highlighting/*.json workbench/views/highlighting/static/*) $(STAMP)
	$(BIN)/python -m pip install $(PIP_FLAGS_$*) --editable ".[cuda$(CUDA_MAJOR),$*]"
	@touch $@

# Only the headers of CuTe's wheel are used, and its dependencies would replace CuPy's cuda-bindings.
.venv/installed-tools: workbench/compiler/tools.py $(STAMP)
	$(BIN)/python -m pip install --no-compile --no-deps "nvidia-cutlass>=4.2"
	$(BIN)/python -m workbench install-nvcc
	@command -v g++ >/dev/null || echo "Whole programs also need g++. On Debian or Ubuntu: sudo apt install g++"
	@touch $@

# CuPy's flavours overwrite each other, so another flavour starts from an empty venv.
$(STAMP):
	$(if $(PYTHON),,$(error Python 3.11 or newer was not found. Install it, or name it: make PYTHON=/path/to/python))
	$(PYTHON) -m venv $(if $(wildcard .venv/installed-cuda*),--clear) .venv
	@touch $@
