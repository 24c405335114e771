# The Arm build, under qemu. Debian has the tools as qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
ARM := aarch64-unknown-linux-gnu
ARM_CC := aarch64-linux-gnu-gcc
# Another Rust would rebuild everything in Cargo's usual folder.
ARM_DIR := $(abspath $(TARGET_DIR))/arm
WITH_ARM_RUST = rust=$$(tools/scripts/rust-for aarch64) && PATH="$$rust:$$PATH" CARGO_TARGET_DIR="$(ARM_DIR)"
ARM_LIB_DIR := $(ARM_DIR)/$(ARM)/release

.PHONY: library-aarch64 test-aarch64 count-aarch64

test-aarch64 count-aarch64: export QEMU_LD_PREFIX ?= /usr/aarch64-linux-gnu

library-aarch64:
	@tools/scripts/require qemu-aarch64 $(ARM_CC)
	$(WITH_ARM_RUST) $(MAKE) library TARGET=$(ARM) CC=$(ARM_CC)

# The tests that are skipped start their own program again, which needs qemu too.
test-aarch64: library-aarch64
	TENPORT_TEST_ARM_LIBRARY="$(ARM_LIB_DIR)" $(CARGO) test --test capi
	$(WITH_ARM_RUST) $(CARGO) test --lib --target $(ARM) --config 'target.$(ARM).linker="$(ARM_CC)"' \
		--config 'target.$(ARM).runner="qemu-aarch64"' -- --skip every_test_passes --skip capi:: --skip fuzz::

# Emulation cannot time a kernel, so this counts its instructions.
count-aarch64: library-aarch64
	$(ARM_CC) -std=c99 -O2 $(STRICT) -Iinclude benches/instructions.c -L$(ARM_LIB_DIR) -ltenport \
		-Wl,-rpath,'$$ORIGIN',-z,now -o $(ARM_LIB_DIR)/instructions
	python3 benches/instructions.py $(ARM_LIB_DIR)/instructions
