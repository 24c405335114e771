.PHONY: example-runtime demo-hooks bench-hooks bench-dump test-hooks-tsan

HOOKS_LINK := -Iinclude -L$(RELEASE_DIR) -ltenport -Wl,-rpath,'$$ORIGIN'

example-runtime: library
	$(CXX) -std=c++17 -O2 $(STRICT) -shared -fPIC examples/cpp/runtime.cpp $(HOOKS_LINK) \
		-o $(RELEASE_DIR)/libexample_runtime.so

# make demo-hooks ARGS=relu
demo-hooks: example-runtime
	$(CC) -std=c99 -O2 $(STRICT) examples/c/find_fault.c -lexample_runtime $(HOOKS_LINK) -o $(RELEASE_DIR)/find_fault
	$(RELEASE_DIR)/find_fault $(ARGS)

bench-hooks: library
	$(CC) -std=c99 -O2 $(STRICT) benches/hooks.c $(HOOKS_LINK) -o $(RELEASE_DIR)/bench_hooks
	$(RELEASE_DIR)/bench_hooks

bench-dump: library python-dev
	$(CXX) -std=c++17 -O2 $(STRICT) benches/dump.cpp $(HOOKS_LINK) -o $(RELEASE_DIR)/bench_dump
	$(call WITH_PACKAGE,frameworks) benches/dump.py $(RELEASE_DIR)/bench_dump

# The stress test with the library and Rust's own instrumented for data races. It needs a nightly toolchain
# with rust-src, so `make test` leaves it out.
TSAN_HOST = $(shell rustc +nightly --print host-tuple)
TSAN_DIR = $(TARGET_DIR)/$(TSAN_HOST)/debug

test-hooks-tsan:
	CARGO_PROFILE_DEV_OPT_LEVEL=0 RUSTFLAGS=-Zsanitizer=thread \
		$(CARGO) +nightly rustc -Zbuild-std --target $(TSAN_HOST) --lib --crate-type staticlib
	$(CC) -std=c99 -g -O1 $(STRICT) -fsanitize=thread -Iinclude -c capi_tests/hooks_stress.c -o $(TSAN_DIR)/stress.o
	$(CC) $(TSAN_DIR)/stress.o $(TSAN_DIR)/libtenport.a -pthread -lm -ldl -o $(TSAN_DIR)/stress -Wl,--gc-sections \
		-Wl,--whole-archive "$$(rustc +nightly --print target-libdir)"/*_rt.tsan.a -Wl,--no-whole-archive
	$(TSAN_DIR)/stress
