# The Rust code under a nightly toolchain's sanitizers. To choose among the tests: make test-sanitizers ARGS=meshes::
# The C programs in which the caller's threads meet the library's.
THREADED_PROGRAMS := backend dump event executor hooks_stress op
SANITIZED_TESTS = TENPORT_NUM_THREADS=3 $(CARGO) test --lib --target $(HOST) -- $(ARGS)

# The thread sanitizer misjudges locks unless `std` is built with it. A nightly without that source gives way to a Rust with it.
HAS_RUST_SRC = $(wildcard $(shell $(NIGHTLY) rustc --print sysroot)/lib/rustlib/src)
WITH_RUST_SRC = $(if $(HAS_RUST_SRC),$(NIGHTLY),rust=$$(tools/ports/rust) && PATH="$$rust:$$PATH" RUSTC_BOOTSTRAP=1) env
TSAN_DIR = $(abspath $(TARGET_DIR))/thread-sanitizer
TSAN_BUILT = $(TSAN_DIR)/$(HOST)/debug
WITH_TSAN = $(WITH_RUST_SRC) RUSTFLAGS=-Zsanitizer=thread CARGO_UNSTABLE_BUILD_STD=std CARGO_TARGET_DIR=$(TSAN_DIR)

.PHONY: test-sanitizers test-address-sanitizer test-thread-sanitizer

check-release: test-sanitizers

test-sanitizers:
	@$(if $(NIGHTLY),$(MAKE) test-address-sanitizer test-thread-sanitizer,\
		echo "WARNING: the sanitizers DID NOT RUN. They need: rustup toolchain install nightly --component rust-src" >&2)

test-address-sanitizer:
	$(NIGHTLY) env RUSTFLAGS=-Zsanitizer=address CARGO_TARGET_DIR=$(TARGET_DIR)/address-sanitizer $(SANITIZED_TESTS)

test-thread-sanitizer:
	$(WITH_TSAN) $(SANITIZED_TESTS)
	$(WITH_TSAN) $(CARGO) rustc --lib --target $(HOST) --crate-type staticlib
	runtime=$$($(WITH_RUST_SRC) rustc --print target-libdir) && for name in $(THREADED_PROGRAMS); do \
		program=$(TSAN_BUILT)/$$name && echo $$name && \
		$(CC) -std=c99 -g -O1 $(STRICT) -fsanitize=thread -Iinclude -c capi_tests/$$name.c -o $$program.o && \
		$(CC) $$program.o $(TSAN_BUILT)/libtenport.a -pthread -lm -ldl -o $$program -Wl,--gc-sections \
			-Wl,--whole-archive "$$runtime"/*_rt.tsan.a -Wl,--no-whole-archive && \
		TENPORT_TEST_TMPDIR=$(TSAN_BUILT) TENPORT_NUM_THREADS=3 TSAN_OPTIONS=die_after_fork=0 $$program || exit; \
	done
