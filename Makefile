# Each command sets up what it needs, in a directory of its own under build/.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
PYTHON ?= python3
VENV ?= build/venv
GOOGLETEST_SOURCE ?= /usr/src/googletest
SOURCES = $(shell find include kernels src sim python reference demo bench examples tests \
                       -name '*.h' -o -name '*.cpp')

MAKEFLAGS += --no-print-directory
# These reach the programs through the environment, so that no file name is read as a command.
override TRAIN := $(value TRAIN)
override TEST := $(value TEST)
override ONLY := $(value ONLY)
override VENDOR_KERNELS := $(value VENDOR_KERNELS)
override ENGINE := $(value ENGINE)
export TRAIN TEST ONLY ENGINE VENDOR_KERNELS

# $(call build,directory,options,targets)
build = cmake -S . -B build/$1 --log-level=WARNING $2 $(CMAKE_FLAGS) && \
        cmake --build build/$1 --parallel $(JOBS) --target $3
programs = $(call build,release,-DTILEWISE_BUILD_PROGRAMS=ON,$1)
with_tests = -DTILEWISE_BUILD_TESTS=ON -DTILEWISE_VENDOR_KERNELS:PATH="$${VENDOR_KERNELS:+$$(realpath -m -- "$$VENDOR_KERNELS")}"
# Idle OpenMP threads would spin on the cores that the other tests need.
tests = $(call build,$1,$(with_tests) $2,$3) && OMP_WAIT_POLICY=passive \
        ctest --test-dir build/$1 --parallel $(JOBS) --output-on-failure --no-tests=error

.PHONY: demo test test-cpp python test-python test-wheel bench bench-cpp accuracy bench-sim \
        gpu-deps gpu-check gpu-kernels gpu-sanitizer gpu-python gpu-speed \
        test-sanitize test-old-x86 test-arm lint lint-python lint-cpp format clean

demo:
	@$(call programs,tilewise_demo)
	@build/release/demo/tilewise_demo $${TRAIN:+"$$TRAIN"} $${TEST:+"$$TEST"}

test: test-cpp test-python

test-cpp:
	@$(call tests,release,,all)

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'
	$(VENV)/bin/pip install --quiet --no-compile --group dev
	@touch $@

python: $(VENV)/ready
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(VENV)/bin/pip install --quiet --no-build-isolation --no-deps \
	  --config-settings=build-dir=build/python --editable .

test-python: python
	$(VENV)/bin/pytest

# From the source archive, into an environment that has nothing else. The archive is unpacked under
# the checkout and built with the options of `make python`, so that a compiler cache serves both.
test-wheel: $(VENV)/ready
	rm -rf build/wheel
	mkdir -p build/wheel
	TMPDIR="$$PWD/build/wheel" CMAKE_ARGS="$(CMAKE_FLAGS)" $(VENV)/bin/python -m build \
	  --config-setting=build-dir=build/python --outdir build/wheel
	$(PYTHON) -m venv build/wheel/venv
	build/wheel/venv/bin/pip install --quiet build/wheel/*.whl
	build/wheel/venv/bin/python -I tests/package/consumer.py

# A peer that cannot be installed is shown as missing. Only an incorrect result fails a benchmark.
bench: python
	-@$(VENV)/bin/pip install --quiet --no-compile --group bench
	@$(call programs,tilewise_bandwidth_baseline)
	@PYTHONPATH=bench TILEWISE_JIT=wait TF_CPP_MIN_LOG_LEVEL=2 \
	  TORCHINDUCTOR_CACHE_DIR="$$PWD/build/bench/inductor" $(VENV)/bin/python -m peers \
	  build/release/bench/libtilewise_bandwidth_baseline.so build/bench -- "$$ONLY"

bench-cpp:
	@$(call programs,tilewise_bench)
	@build/release/bench/tilewise_bench "$$ONLY"

accuracy:
	@$(call programs,tilewise_accuracy)
	@build/release/bench/tilewise_accuracy "$$ONLY" "$$ENGINE"

bench-sim:
	@: "$${VENDOR_KERNELS:?must name the directory of the vendor kernels}"
	@$(call build,release,$(with_tests),tilewise_vendor_speed tilewise_vendor_cycles)
	@build/release/tests/vendor/tilewise_vendor_cycles
	@build/release/tests/vendor/tilewise_vendor_speed

gpu-deps: $(VENV)/ready
	rm -rf gpu-deps
	cmake -S . -B build/release --log-level=WARNING $(with_tests)
	cmake -DBUILD=build/release -DOUTPUT_DIRECTORY=gpu-deps -DGOOGLETEST=$(GOOGLETEST_SOURCE) \
	  -P cmake/gather_dependencies.cmake
	$(VENV)/bin/pip install --quiet --no-compile --target gpu-deps/python 'nanobind>=3.1,<4' pytest

GPU_TARGETS = gpu-check gpu-kernels gpu-sanitizer gpu-python gpu-speed
# One build serves C++ and Python, installed side by side as in a wheel.
$(GPU_TARGETS): export PYTHONPATH := $(CURDIR)/build/gpu/site:$(CURDIR)/gpu-deps/python
$(GPU_TARGETS): export TILEWISE_CACHE_DIR := $(CURDIR)/build/gpu/cache
$(GPU_TARGETS): export TILEWISE_TEST_GPU := 1
$(GPU_TARGETS): export GTEST_BRIEF := 1
$(GPU_TARGETS): export PYTHONUNBUFFERED := 1
gpu-check:
	@$(call build,gpu,-C gpu-deps/cache.cmake -DTILEWISE_BUILD_TESTS=ON -DTILEWISE_BUILD_PYTHON=ON \
	  -DCMAKE_INSTALL_INCLUDEDIR:PATH=tilewise/include -DCMAKE_INSTALL_LIBDIR:PATH=tilewise/lib \
	  -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
	  -DPython_EXECUTABLE="$$($(PYTHON) -c 'import sys; print(sys.executable)')",tilewise_tests tilewise_sim _core)
	cmake --install build/gpu --prefix build/gpu/site > /dev/null
	cp -r python/tilewise build/gpu/site
	$(PYTHON) -c 'import tilewise as t, torch; t.softshrink(torch.ones(4, device="cuda")).cpu()'
	@$(MAKE) --keep-going gpu-kernels gpu-sanitizer gpu-python gpu-speed

# The C++ tests may use the NVRTC that PyTorch installed.
WHEEL_LIBRARIES = $(shell $(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/nvidia/cu13/lib
USE_WHEEL = export LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(WHEEL_LIBRARIES)";

# Processes take turns on a GPU, so the tests that make very many small calls run alone.
SMALL_CALLS = On/Edges.EveryLength*/cuda_gpu:On/Edges.ResultIsIndependent*/cuda_gpu
gpu-kernels:
	$(USE_WHEEL) seq 0 7 | GTEST_TOTAL_SHARDS=8 GTEST_FILTER='*/cuda_gpu-$(SMALL_CALLS)' \
	  xargs -P8 -I@ env GTEST_SHARD_INDEX=@ timeout 90 build/gpu/tests/tilewise_tests
	$(USE_WHEEL) GTEST_FILTER='$(SMALL_CALLS)' timeout 60 build/gpu/tests/tilewise_tests

gpu-sanitizer:
	$(USE_WHEEL) GTEST_FILTER='On/Sparse.*/cuda_gpu:On/Strides.*/cuda_gpu:On/Cuda*/cuda_gpu' \
	  timeout 60 compute-sanitizer --error-exitcode 1 --print-limit 5 build/gpu/tests/tilewise_tests

GPU_PYTHON_TESTS = cuda cuda_optimizers activations losses row_operators cross_entropy dropout halves \
                   checks catalogue_torch torch_dropout linear_cross_entropy
gpu-python:
	printf 'tests/python/test_%s.py\n' $(GPU_PYTHON_TESTS) | TILEWISE_JIT=off \
	  xargs -P$(JOBS) -n1 timeout 150 $(PYTHON) -m pytest -q --noconftest --tb=short

gpu-speed:
	timeout 180 $(PYTHON) bench/cuda_calls.py

# test-cpp runs every point of the accuracy and alignment sweeps. These run one in eight.
test-sanitize test-old-x86 test-arm: export TILEWISE_TEST_SAMPLING_PERIOD ?= 8

# Unity builds compile faster. The release build shows that each file compiles alone.
# AVX-512 shares AVX2's generated source, so only its interpreter is compiled with the sanitizers.
SANITIZE = -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
test-sanitize: export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/leak_suppressions.txt
test-sanitize:
	@$(call tests,sanitize,-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Sanitize \
	  -DCMAKE_UNITY_BUILD=ON -DTILEWISE_PRECOMPILED_ISAS="baseline;avx2" \
	  -DCMAKE_CXX_FLAGS="$(SANITIZE)",unit_tests)

# Haswell has AVX2 and no more. Nehalem has no AVX, so it shows any leak into the baseline.
test-old-x86:
	@$(call build,release,$(with_tests),tilewise_tests tilewise_sim_tests)
	printf '%s\n' 'Nehalem -Memory.*:*Jit.*:*Edges*sim:*/cuda*:CudaDriver.*' \
	  'Haswell -Memory.*:*Jit.*:*/baseline:*sim:*/cuda*:CudaDriver.*' \
	  | OMP_WAIT_POLICY=passive \
	  xargs -L1 -P$(JOBS) sh -c 'qemu-x86_64 -cpu $$0,check=off build/release/tests/tilewise_tests \
	  --gtest_brief=1 --gtest_filter="$$1"'
	qemu-x86_64 -cpu Nehalem,check=off build/release/tests/sim/tilewise_sim_tests --gtest_brief=1 \
	  --gtest_filter='Instructions.*:Cast.*'

test-arm:
	@$(call tests,arm,--toolchain cmake/aarch64-linux-gnu.cmake -DCMAKE_UNITY_BUILD=ON \
	  -DCMAKE_CXX_FLAGS=-Wno-subobject-linkage \
	  -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=$(GOOGLETEST_SOURCE),unit_tests)

lint: lint-python lint-cpp

# mypy reads the stubs that building the package generates.
lint-python: python
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# Sources that show the linter nothing new: generated kernels, and all but one instruction set.
REPEATS = .*(_h_\d+\.\w+|\.baseline|\.avx2)\.cpp
# Most of the linter's time goes on standard headers, so it takes a unity build. Its static analyzer
# follows included sources only if the path has "UnifiedSource" in it.
LINT_DIRECTORY = build/lint/UnifiedSources
lint-cpp: $(VENV)/ready
	@clang-format --dry-run --Werror $(SOURCES)
	@cmake -S . -B $(LINT_DIRECTORY) --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
	  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 \
	  $(with_tests) -DTILEWISE_BUILD_PYTHON=ON \
	  -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python"
	run-clang-tidy -quiet -p $(LINT_DIRECTORY) -j $(JOBS) '^(?!.*/site-packages/|$(REPEATS))'

format: $(VENV)/ready
	@$(VENV)/bin/ruff check --fix-only --quiet
	@$(VENV)/bin/ruff format --quiet
	@clang-format -i $(SOURCES)

clean:
	rm -rf build
