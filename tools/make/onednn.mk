# Blocked layouts and the cliff search, beside oneDNN. Its build needs its own libstdc++, which must be found before the system's.
WITH_ONEDNN = export ONEDNN_PREFIX="$$(tools/scripts/onednn-prefix)" && test -n "$$ONEDNN_PREFIX" && \
	export LD_LIBRARY_PATH="$$ONEDNN_PREFIX/lib" &&

.PHONY: demo-onednn differential-onednn differential-compensation bench-onednn bench-cliffs

test-frameworks: demo-onednn differential-onednn differential-compensation

demo-onednn: library
	$(WITH_ONEDNN) $(CC) -std=c99 -O2 $(STRICT) -Iinclude -isystem "$$ONEDNN_PREFIX/include" examples/c/onednn_conv.c \
		-L$(RELEASE_DIR) -ltenport -L"$$ONEDNN_PREFIX/lib" -ldnnl -Wl,-rpath,'$$ORIGIN' -o $(RELEASE_DIR)/onednn_conv && \
	$(RELEASE_DIR)/onednn_conv

# make differential-onednn ARGS="--cases 20000 --seed 2000"
differential-onednn: python-dev
	$(WITH_ONEDNN) $(call WITH_PACKAGE,base) tests/frameworks/onednn_peer/differential.py $(ARGS) && \
	TENPORT_ISA=portable $(call WITH_PACKAGE,base) tests/frameworks/onednn_peer/differential.py $(ARGS)

differential-compensation: python-dev
	$(WITH_ONEDNN) $(call WITH_PACKAGE,base) tests/frameworks/onednn_peer/compensation.py $(ARGS) && \
	TENPORT_ISA=portable $(call WITH_PACKAGE,base) tests/frameworks/onednn_peer/compensation.py $(ARGS)

bench: bench-onednn bench-cliffs

bench-onednn: python-dev
	$(WITH_ONEDNN) $(call WITH_PACKAGE,base) benches/blocked.py $(ARGS)

# make bench-cliffs ARGS="--only-random --jobs 100 --seed 500"
bench-cliffs: python-dev
	$(WITH_ONEDNN) $(call WITH_PACKAGE,frameworks) benches/cliffs.py $(ARGS)
