# The commands of the README. CMake does the building; CMAKE_FLAGS reaches it when the build folder is first made.
BUILD ?= build
PYTHON ?= /usr/bin/python3
POCL ?= $(abspath $(BUILD))/pocl
export GPULINK_BUILD = $(abspath $(BUILD))
export PYTHON

# Debian's LLVM is not installed if another is named now, or was when the build folder was made.
OWN_LLVM = $(findstring GPULINK_LLVM_CONFIG,$(CMAKE_FLAGS))$(shell grep -s ^GPULINK_LLVM_CONFIG: \
	$(BUILD)/CMakeCache.txt | grep -v =/usr/bin/llvm-config-22)

.PHONY: all product configure demo test-tools test test-sanitized test-gpu test-cases test-programs test-clients lint bench fuzz package wheel test-rust test-aarch64 test-python clean

all: configure
	@scripts/install-packages all
	@cmake --build $(BUILD)

# Without the tests, examples and benchmarks.
product: configure
	@cmake --build $(BUILD) --target gpulink_cli gpulink_plugin

configure:
	@scripts/install-packages product $(if $(OWN_LLVM),,llvm)
	@test -f $(BUILD)/build.ninja || cmake -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

demo: product
	@examples/demo/run $(BUILD)/bin/gpulink

test-tools: all
	@scripts/install-packages test $(if $(OWN_LLVM),,llvm-tests)
	@scripts/fetch-test-tools $(BUILD)

test: test-tools
	$(PYTHON) -m pytest -q -n auto

test-sanitized: test-tools
	scripts/test-sanitized $(BUILD)

# The PTX programs on a real GPU: DEVICE=cuda or DEVICE=hip.
DEVICE ?= cuda
test-gpu: test-tools
	GPULINK_TEST_DEVICE=$(DEVICE) $(PYTHON) -m pytest -q tests/compiler/test_ptx_programs.py

# REAL_CASES names further packs.
test-cases: all
	$(PYTHON) tests/cases/replay $(BUILD) tests/cases/packs/*.zip $(REAL_CASES)

# Whole CUDA programs, against what an NVIDIA GPU printed.
test-programs: test-tools
	$(PYTHON) tests/programs/run listed tests/programs --build $(BUILD)/programs
	$(PYTHON) -m pytest -q -n auto tests/programs/builds.py

# The Python programs of examples/clients, with the versions that they name.
test-clients: test-tools $(BUILD)/clients/installed
	$(PYTHON) -m pytest -q -n auto tests/clients

$(BUILD)/clients/installed: examples/clients/requirements.txt
	@scripts/install-packages clients
	$(PYTHON) -m venv --clear $(BUILD)/clients
	$(BUILD)/clients/bin/pip install -q -r $<
	@touch $@

# The crate's format, lints and tests, and its example as a user would build it.
test-rust: all
	@command -v cargo >/dev/null || scripts/install-packages rust
	tests/rust/run $(BUILD)

# A build for AArch64, with the demo and a tenth of the recorded cases under qemu-user.
test-aarch64: product
	@scripts/install-packages llvm aarch64
	tests/aarch64/run $(BUILD) $(REAL_CASES)

lint: all
	@scripts/install-packages lint
	scripts/lint $(BUILD)

# PoCL is the peer for launches. Without micromamba to fetch it, the rows that need it say that they were skipped.
bench: all
	@scripts/install-packages bench
	@test -d $(POCL) || ! command -v micromamba >/dev/null || micromamba create -qy -p $(POCL) -c conda-forge pocl-cpu=7.1 ocl-icd
	@for run in bench/*/run; do echo "== $$run"; POCL=$(POCL) $$run || exit; done
	@$(PYTHON) bench/chart.py $(BUILD)/bench/cpu.tsv docs/cpu-speed.svg

# Each fuzzer in turn, under ASan and UBSan.
FUZZ_SECONDS ?= 600
fuzz: product
	@scripts/install-packages fuzz
	@cmake -B $(BUILD)-fuzz -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DGPULINK_LIBFUZZER=ON
	@cmake --build $(BUILD)-fuzz --target fuzzers
	tests/fuzz/seed $(BUILD)/bin/gpulink $(BUILD)-fuzz/corpus
	tests/fuzz/run $(BUILD)-fuzz/tests $(BUILD)-fuzz/corpus $(FUZZ_SECONDS)

# A .deb and a tarball, and Python's wheel, in $(BUILD)/packages. They run on glibc 2.28 and later.
package wheel:
	@scripts/install-packages product packaging
	scripts/build-portable $@ $(BUILD)

# The wheel and the tarball as users get them, and PyTorch and Triton under the pytest plugin.
test-python: wheel package
	@scripts/install-packages clients
	tests/python/run $(BUILD)

clean:
	rm -rf $(BUILD)
