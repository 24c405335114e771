# CUDA's tests: on a stand-in for the driver everywhere, and on a real GPU where there is one.
STANDIN := build/standin/libcuda.so.1
GPU_TESTS := build/gpu
CUDA_CC = $(CC) -std=c99 -O2 -g $(STRICT) -pthread \
	-isystem "$$(echo "$$(tools/scripts/python-env base)"/lib/python*/site-packages/nvidia/cu13/include)"

.PHONY: test-cuda gpu-tests test-gpu bench-cuda

$(STANDIN): $(wildcard tests/cuda/standin/*)
	mkdir -p $(@D)
	$(CUDA_CC) -shared -fPIC -Wl,-soname,$(@F) $(filter %.c,$^) -ldl -o $@

test-package: test-cuda

# The C programs, capi_tests/cuda_*.c, run with the others.
test-cuda: python-dev $(STANDIN)
	LD_LIBRARY_PATH=$(CURDIR)/$(dir $(STANDIN)) $(call PYTEST,base) tests/cuda

# A folder that can be copied to a machine with no compiler and no network. Its `run` says what that needs.
gpu-tests: python-dev $(STANDIN)
	rm -rf $(GPU_TESTS) && mkdir -p $(GPU_TESTS)/bin
	cp -r build/python tests/gpu/run $(GPU_TESTS)
	cp --parents pyproject.toml tests/conftest.py tests/python/support.py tests/cuda/*.py tests/gpu/*.py \
		benches/cuda_transfers.py $(GPU_TESTS)
	"$$(tools/scripts/python-env base)/bin/pip" install --quiet --no-deps --no-compile --only-binary :all: \
		--python-version 3.12 --target $(GPU_TESTS)/python $$(grep -o '^apache-tvm-ffi==[^ ]*' tools/requirements/base.txt)
	for name in cuda_conformance cuda_streams; do \
		$(CUDA_CC) -Iinclude -Icapi_tests capi_tests/$$name.c $(STANDIN) $(RELEASE_DIR)/libtenport.so \
			-Wl,-rpath,'$$ORIGIN/../python/tenport/lib' -o $(GPU_TESTS)/bin/$$name || exit; \
	done
	test "$$(du -sm $(GPU_TESTS) | cut -f1)" -lt 64

# Without Cargo it runs the folder as it finds it.
test-gpu: $(if $(shell command -v $(firstword $(CARGO))),gpu-tests)
	$(GPU_TESTS)/run

bench-cuda: python-dev
	$(call WITH_PACKAGE,frameworks) benches/cuda_transfers.py
