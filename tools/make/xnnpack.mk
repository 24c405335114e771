# Packed weights, beside XNNPACK.
WITH_XNNPACK = export XNNPACK_PREFIX="$$(tools/scripts/xnnpack-prefix)" && test -n "$$XNNPACK_PREFIX" &&
XNNPACK_CASES = $(call WITH_PACKAGE,base) tests/frameworks/xnnpack_peer/differential.py

.PHONY: demo-xnnpack differential-xnnpack differential-xnnpack-emulated models-xnnpack record-packed bench-packed

test-frameworks: demo-xnnpack differential-xnnpack

demo-xnnpack: library
	$(WITH_XNNPACK) $(CC) -std=c99 -O2 $(STRICT) -Iinclude examples/c/xnnpack_conv.c -L$(RELEASE_DIR) -ltenport \
		-L"$$XNNPACK_PREFIX" -lexecutorch_backend_xnnpack -lm -Wl,-rpath,'$$ORIGIN' -Wl,-rpath,"$$XNNPACK_PREFIX" \
		-o $(RELEASE_DIR)/xnnpack_conv && \
	$(RELEASE_DIR)/xnnpack_conv

# make differential-xnnpack ARGS="--cases 20000 --seed 2000"
differential-xnnpack: python-dev
	$(WITH_XNNPACK) $(XNNPACK_CASES) $(ARGS) && TENPORT_ISA=portable $(XNNPACK_CASES) $(ARGS)

# On an emulated Zen 1, for which XNNPACK takes kernels with an sr of 4.
ON_ZEN1 = PYTHONPATH=$(CURDIR)/build/python qemu-x86_64 -cpu EPYC,check=off "$$(tools/scripts/python-env base)/bin/python"

differential-xnnpack-emulated: python-dev
	$(WITH_XNNPACK) $(ON_ZEN1) tests/frameworks/xnnpack_peer/differential.py --cases 300 $(ARGS)

# Downloads two models.
models-xnnpack: python-dev
	$(WITH_XNNPACK) $(call WITH_PACKAGE,frameworks) tests/frameworks/xnnpack_peer/models.py

# Rewrites tests/data/packed.
record-packed: python-dev
	$(WITH_XNNPACK) $(XNNPACK_CASES) --cases 40 --record tests/data/packed/xnnpack.npz && \
	$(ON_ZEN1) tests/frameworks/xnnpack_peer/differential.py --seed 40 --cases 30 --record tests/data/packed/xnnpack_zen1.npz
	$(WITH_ONEDNN) $(call WITH_PACKAGE,base) tests/frameworks/onednn_peer/compensation.py --cases 40 \
		--record tests/data/packed/onednn.npz

bench: bench-packed

bench-packed: python-dev
	$(WITH_XNNPACK) $(WITH_ONEDNN) $(call WITH_PACKAGE,base) benches/packed.py $(ARGS)
