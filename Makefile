PYTHON ?= python3
BIN = .venv/bin
NATIVE = $(wildcard runner/*/*.[ch] runner/*/*/*.[ch])

.PHONY: demo test test-fast test-slow test-gpu lint bench generated examples

demo: .venv/ready
	$(BIN)/python -m runner -m sync=finish,flush batch=1,8,64

test: .venv/ready
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'not gpu and not slow'

# Those of them that need no driver.
test-fast: .venv/ready
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'fast and not gpu'

# Repeats on further drivers, lab servers, and the longest single tests.
test-slow: .venv/ready
	$(BIN)/python -m pytest -n 2 --dist loadfile -m slow

# Needs an NVIDIA card, with its CUDA and OpenCL drivers.
test-gpu: .venv/ready
	$(BIN)/python -m pytest -m gpu -n 4

lint: .venv/ready
	$(BIN)/python -m pip install --quiet -e '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# BENCH="exactness planning" picks some; BENCH_DEVICE=TEXT picks devices.
bench: .venv/ready
	$(BIN)/python -m benchmarks $(BENCH)

generated: .venv/ready
	$(BIN)/python -m tools.generate

# Needs an NVIDIA card. EXAMPLES="pingpong transfer" picks some.
examples: .venv/ready
	$(BIN)/python -m tools.examples $(EXAMPLES)
	$(BIN)/python -m tools.picture
	$(BIN)/python -m tools.generate

# The extras' markers leave them out where they have no wheels.
.venv/ready: pyproject.toml setup.py $(NATIVE)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e '.[cpu,sycl,cuda,test]'
	touch $@
