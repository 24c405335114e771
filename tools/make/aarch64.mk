# The Arm build, under qemu. Debian has the tools as qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
ARM := aarch64-unknown-linux-gnu
ARM_CC := aarch64-linux-gnu-gcc
# By its path, as CMake gives it, so that the two share one build.
ARM_LINKER = $(shell command -v $(ARM_CC))
# Another Rust would rebuild everything in Cargo's usual folder.
ARM_DIR := $(abspath $(TARGET_DIR))/arm
WITH_ARM_RUST = rust=$$(tools/scripts/rust-for aarch64) && PATH="$$rust:$$PATH" CARGO_TARGET_DIR="$(ARM_DIR)"
ARM_LIB_DIR := $(ARM_DIR)/$(ARM)/release

.PHONY: lint-aarch64 library-aarch64 cmake-aarch64 test-aarch64 count-aarch64

test-aarch64 count-aarch64: export QEMU_LD_PREFIX ?= /usr/aarch64-linux-gnu

lint-aarch64:
	$(WITH_ARM_RUST) $(CARGO) clippy --lib --target $(ARM) -- -D warnings

library-aarch64:
	@tools/scripts/require qemu-aarch64 $(ARM_CC)
	$(WITH_ARM_RUST) $(MAKE) library TARGET=$(ARM) CC=$(ARM_LINKER)

cmake-aarch64: library-aarch64
	cmake=$$(tools/scripts/python-env base)/bin/cmake && rust=$$(tools/scripts/rust-for aarch64) && \
	"$$cmake" -B "$(ARM_DIR)/cmake" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_C_COMPILER=$(ARM_LINKER) -DTENPORT_CARGO="$$rust/cargo" -DTENPORT_CARGO_TARGET_DIR="$(ARM_DIR)" && \
	PATH="$$rust:$$PATH" "$$cmake" --build "$(ARM_DIR)/cmake" --target tenport_cargo
	readelf --file-header "$(ARM_DIR)/cmake/libtenport.so.1" | grep AArch64

# The tests that are skipped start their own program again, which needs qemu too.
test-aarch64: library-aarch64 cmake-aarch64
	TENPORT_TEST_ARM_LIBRARY="$(ARM_LIB_DIR)" $(CARGO) test --test capi
	$(WITH_ARM_RUST) $(CARGO) test --lib --target $(ARM) --config 'target.$(ARM).linker="$(ARM_CC)"' \
		--config 'target.$(ARM).runner="qemu-aarch64"' -- --skip capi:: --skip fuzz::

# Emulation cannot time a kernel, so this counts its instructions.
count-aarch64: library-aarch64
	$(ARM_CC) -std=c99 -O2 $(STRICT) -Iinclude benches/instructions.c -L$(ARM_LIB_DIR) -ltenport \
		-Wl,-rpath,'$$ORIGIN',-z,now -o $(ARM_LIB_DIR)/instructions
	python3 benches/instructions.py $(ARM_LIB_DIR)/instructions neon
