# Each target sets up what it needs. Neither a GPU nor a CUDA toolkit is needed.
PYTHON ?= python3
CUDA ?= cu13
BIN := .venv/bin
TOOLCHAINS := $(CURDIR)/.toolchains
LIBRARIES := libstb-dev libglm-dev libpcg-cpp-dev libxxhash-dev libeigen3-dev libboost1.81-dev
END_TO_END := $(patsubst %,tests/test_%.py,cache installation libraries manual notebook pickling)
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal

.PHONY: demo test test-end-to-end bytecode lint benchmark test-toolchains libraries

demo: .venv/ready
	$(BIN)/cppyy-cuda demo

test: bytecode libraries
	$(PYTEST) $(addprefix --ignore=,$(END_TO_END))

test-end-to-end: bytecode libraries
	$(PYTEST) $(END_TO_END)

# Many tests start a process, which would compile the package anew where Python may not write bytecode.
bytecode: .venv/ready
	$(BIN)/python -m compileall -q cppyy_cuda

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/ready libraries
	$(BIN)/python benchmarks/run.py

# The standard library's tests again, with GCC 14's headers and NVRTC 12.9. Needs micromamba.
test-toolchains: .venv/ready $(TOOLCHAINS)/gcc14/ready $(TOOLCHAINS)/cuda12/ready
	PATH="$(TOOLCHAINS)/gcc14/front:$$PATH" LD_LIBRARY_PATH="$(TOOLCHAINS)/gcc14/front" \
	CLING_STANDARD_PCH="$(TOOLCHAINS)/gcc14/cling.pch" CPPYY_CUDA_EXPECT="GCC 14, NVRTC 12.9" \
	$(TOOLCHAINS)/cuda12/bin/python -m pytest -n auto -k "not cpu" tests/test_toolchain.py tests/test_language.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$(CUDA),dev]"
	$(BIN)/python -c "import cppyy"
	touch $@

# Tests of published libraries skip where these are missing, except in CI.
libraries:
	@dpkg -s $(LIBRARIES) >/dev/null 2>&1 || { [ "$$(id -u)" = 0 ] && apt-get -qq update && apt-get -qq -y install $(LIBRARIES); } \
	|| echo "To test with published libraries too: sudo apt install $(LIBRARIES)"

# Cling takes its headers from the c++ on the PATH.
$(TOOLCHAINS)/gcc14/ready: | .venv/ready
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge gxx_linux-64=14
	mkdir -p $(@D)/front
	ln -sf ../bin/x86_64-conda-linux-gnu-g++ $(@D)/front/c++
	ln -sf ../lib/libstdc++.so.6 $(@D)/front/
	PATH="$(@D)/front:$$PATH" LD_LIBRARY_PATH="$(@D)/front" CLING_STANDARD_PCH="$(@D)/cling.pch" $(BIN)/python -c "import cppyy"
	touch $@

# CUDA 12's wheels, in front of everything else in .venv.
$(TOOLCHAINS)/cuda12/ready: | .venv/ready
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet "cuda-toolkit[nvrtc,nvjitlink,nvcc,cudart,cccl,curand]==12.9.*" "cuda-bindings==12.9.*"
	echo "import site; site.addsitedir('$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')')" \
	> "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/shared.pth"
	touch $@
