# Each target sets up what it needs. Neither a GPU nor a CUDA toolkit is needed.
PYTHON ?= python3
CUDA ?= cu13
BIN := .venv/bin
TOOLCHAINS := $(CURDIR)/.toolchains
LIBRARIES := libstb-dev libglm-dev libpcg-cpp-dev libxxhash-dev libeigen3-dev libboost1.81-dev
END_TO_END := $(patsubst %,tests/test_%.py,advice aliases c_files cache clings_memory cu_files cu_host_parts destruction export graphs \
	hard_programs hidden_addresses installation large_programs libraries limits ufunc_random manual notebook pickling \
	pointer_conversions raw_arrays relative_pointers sources unseen_headers)
# At least this many tests of `make test` and `make test-end-to-end` must run a kernel in the emulator.
EMULATED_FLOOR := 700
COUNTS := .pytest_cache/emulated
PYTEST = $(BIN)/python -m pytest -n auto --dist worksteal --emulator-counts=$(COUNTS)/$@.json
LANGUAGE_TESTS := -m pytest -n auto --dist worksteal -k "not cpu" tests/test_toolchain.py tests/test_language.py \
	tests/test_standard_names.py
# Cling takes its headers from the c++ on the PATH.
with_gcc = PATH="$(TOOLCHAINS)/gcc$(1)/front:$$PATH" LD_LIBRARY_PATH="$(TOOLCHAINS)/gcc$(1)/front" \
	CLING_STANDARD_PCH="$(TOOLCHAINS)/gcc$(1)/cling.pch"
packages_of = $$($(1)/python -c 'import site; print(site.getsitepackages()[0])')
share_venv = echo "import site; site.addsitedir('$(call packages_of,$(BIN))')" > "$(call packages_of,$(@D)/bin)/shared.pth"
FRAMEWORKS := tests/test_torch.py tests/test_jax.py tests/test_containers.py
# These run under the second back end too, where `support.cuda` is numba-cuda-mlir's.
BOTH_BACK_ENDS := $(patsubst %,tests/test_%.py,calls objects functors language instances statics integers rounding rvalues)
OLDEST_NUMBA := $(shell sed -n 's/^ *"numba>=\(.*\)",$$/\1/p' pyproject.toml)
# Numba's own compiler for the CPU does these: the twin, ufuncs and prange. The one that is left out needs C++20.
CPU_TESTS := -m pytest -n auto --dist worksteal -m "not gpu" tests/test_calls.py tests/test_ufunc.py \
	--deselect tests/test_calls.py::test_math_has_the_types_and_values_of_the_host
# These depend on Python's bytecode and reference counts.
BYTECODE_TESTS := -m pytest -n auto --dist worksteal tests/test_moves.py tests/test_calls.py \
	tests/test_session.py::test_an_interrupt_at_any_step_of_a_cppdef_leaves_it_whole_or_undone

.PHONY: demo test test-end-to-end test-frameworks count-emulated bytecode lint benchmark test-toolchains test-hosts libraries \
	builds test-mlir

demo: .venv/ready
	$(BIN)/cppyy-cuda demo

test: bytecode libraries
	$(PYTEST) $(addprefix --ignore=,$(END_TO_END) $(FRAMEWORKS) tests/test_mlir.py)

test-end-to-end: bytecode libraries $(TOOLCHAINS)/others/ready
	$(PYTEST) $(END_TO_END)

test-mlir: bytecode
	CPPYY_CUDA_TEST_MLIR=1 $(PYTEST) tests/test_mlir.py $(BOTH_BACK_ENDS)

test-frameworks: bytecode $(TOOLCHAINS)/frameworks/ready
	CPPYY_CUDA_EMULATOR=0 $(TOOLCHAINS)/frameworks/bin/python -m pytest -n auto --dist worksteal $(FRAMEWORKS)

# Run this after `test` and `test-end-to-end`.
count-emulated: .venv/ready
	PYTHONPATH=tests $(BIN)/python -m emulator.counts $(EMULATED_FLOOR) $(COUNTS)/test.json $(COUNTS)/test-end-to-end.json

# Many tests start a process, which would compile the package anew where Python may not write bytecode.
bytecode: .venv/ready
	$(BIN)/python -m compileall -q cppyy_cuda

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/ready libraries
	$(BIN)/python benchmarks/run.py

# The standard library's tests again, with other compilers. Needs micromamba.
test-toolchains: .venv/ready $(TOOLCHAINS)/gcc14/ready $(TOOLCHAINS)/gcc15/ready $(TOOLCHAINS)/cuda12/ready
	$(call with_gcc,14) CPPYY_CUDA_EXPECT="GCC 14, NVRTC 12.9" $(TOOLCHAINS)/cuda12/bin/python $(LANGUAGE_TESTS)
	$(call with_gcc,15) CPPYY_CUDA_EXPECT="GCC 15, NVRTC 13" $(BIN)/python $(LANGUAGE_TESTS)

# The same with conda-forge's cppyy and the oldest Numba, and with ROOT's wheel under Python 3.14. Both run C++17.
# Then pip's cppyy under Python 3.14. Needs micromamba.
test-hosts: $(TOOLCHAINS)/conda/ready $(TOOLCHAINS)/root/ready $(TOOLCHAINS)/cppyy314/ready
	micromamba run --prefix $(TOOLCHAINS)/conda cppyy-cuda demo
	micromamba run --prefix $(TOOLCHAINS)/conda python $(LANGUAGE_TESTS)
	micromamba run --prefix $(TOOLCHAINS)/conda python $(CPU_TESTS)
	$(TOOLCHAINS)/root/bin/cppyy-cuda demo
	$(TOOLCHAINS)/root/bin/python $(LANGUAGE_TESTS) tests/test_root.py tests/test_moves.py
	PYTHONPATH="$(CURDIR)" $(TOOLCHAINS)/cppyy314/bin/python $(BYTECODE_TESTS)

# Every environment. Each takes one core or waits for the network, so `make --jobs=2 builds` saves minutes.
builds: .venv/ready $(patsubst %,$(TOOLCHAINS)/%/ready,cppyy314 frameworks conda gcc14 gcc15 cuda12 others root)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$(CUDA),dev]"
	$(BIN)/python -c "import cppyy"
	touch $@

# Tests of published libraries skip where these are missing, except in CI.
libraries:
	@dpkg -s $(LIBRARIES) >/dev/null 2>&1 || { [ "$$(id -u)" = 0 ] && apt-get -qq update && apt-get -qq -y install $(LIBRARIES); } \
	|| echo "To test with published libraries too: sudo apt install $(LIBRARIES)"

# Exported code is tested with this, which no other test may find.
$(TOOLCHAINS)/others/ready: | .venv/ready
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) "cuda-cccl==1.2.*"
	touch $@

$(TOOLCHAINS)/gcc%/ready: | .venv/ready
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge gxx_linux-64=$*
	mkdir -p $(@D)/front
	ln -sf ../bin/x86_64-conda-linux-gnu-g++ $(@D)/front/c++
	ln -sf ../lib/libstdc++.so.6 $(@D)/front/
	$(call with_gcc,$*) $(BIN)/python -c "import cppyy"
	touch $@

# An editable install writes files in the source tree, so this one waits for that of .venv, and ROOT's for this.
$(TOOLCHAINS)/conda/ready: environment.yml pyproject.toml | .venv/ready
	micromamba create --quiet --yes --prefix $(@D) --file environment.yml
	micromamba run --prefix $(@D) pip install --quiet pytest pytest-xdist "numba==$(OLDEST_NUMBA)"
	micromamba run --prefix $(@D) python -c "import cppyy"
	touch $@

$(TOOLCHAINS)/python314/ready:
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge "python=3.14.*=*_cp314"
	touch $@

# The package itself is left out, as two editable installs at once would write the same files.
$(TOOLCHAINS)/cppyy314/ready: beside-root.txt $(TOOLCHAINS)/python314/ready
	$(TOOLCHAINS)/python314/bin/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet "cppyy==3.5.*" --requirement beside-root.txt pytest pytest-xdist
	$(@D)/bin/python -c "import cppyy"
	touch $@

$(TOOLCHAINS)/root/ready: beside-root.txt $(TOOLCHAINS)/python314/ready | $(TOOLCHAINS)/conda/ready
	$(TOOLCHAINS)/python314/bin/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet "root==0.1a12" --requirement beside-root.txt pytest pytest-xdist
	$(@D)/bin/pip install --quiet --no-deps --editable .
	touch $@

# PyTorch, JAX and the containers, in front of everything else in .venv. No other test may find them.
$(TOOLCHAINS)/frameworks/ready: | .venv/ready
	$(PYTHON) -m venv $(@D)
	$(share_venv)
	echo "import site; site.PREFIXES.append('$(CURDIR)/.venv')" > "$(call packages_of,$(@D)/bin)/toolkit.pth"
	$(@D)/bin/pip install --quiet "torch==2.13.0" jax pandas xarray mpmath
	touch $@

# CUDA 12's wheels, in front of everything else in .venv.
$(TOOLCHAINS)/cuda12/ready: | .venv/ready
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet "cuda-toolkit[nvrtc,nvjitlink,nvcc,cudart,cccl,curand]==12.9.*" "cuda-bindings==12.9.*"
	$(share_venv)
	touch $@
