# Each target sets up what it needs in .venv. They need Python 3.11 to 3.13 and a C++ compiler.
PYTHON ?= python3
VENV ?= .venv
JAX ?= jax
BIN = $(VENV)/bin
# Pipelines are compiled with the block and tile sizes that they import from their planners.
SIZES = $(shell sed -n 's|^from \.\.halide\.\([a-z_]*\) .*|kernels/halide/\1.py|p' kernels/pipelines/*.py)
NATIVE = pyproject.toml kernels/targets.py $(sort $(SIZES)) \
  $(wildcard kernels/executor/* kernels/pipelines/*.py scripts/build/*.py)

.PHONY: demo test lint benchmark wheel

demo: $(VENV)/.installed
	$(BIN)/jax-bridge demo

test: $(VENV)/.with-test
	$(BIN)/pytest -n auto --maxprocesses 8 $(ARGS)

# mypy reads the package as a wheel lays it out.
lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -r bridge/jax_bridge build/typed/ && mkdir build/typed/jax_bridge/kernels
	tar -C kernels --exclude=./lib -cf - . | tar -C build/typed/jax_bridge/kernels -xf -
	MYPYPATH=build/typed $(BIN)/mypy -p jax_bridge -p scripts -p examples

benchmark: $(VENV)/.with-bench
	$(BIN)/python -m scripts.benchmark $(ARGS)

wheel: $(VENV)/.installed
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

$(VENV)/.installed: $(NATIVE)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@echo "Compiling the kernels. The first time, pip stays at 'Preparing editable metadata' for minutes."
	$(BIN)/pip install "$(JAX)" --editable .
	touch $@

# pip would build the project again to add an extra, so only the extra's packages are named.
.PRECIOUS: $(VENV)/.with-%
$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/pip install "$(JAX)" $$($(BIN)/python -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'])")
	touch $@
