# Each file in tools/make/ adds the targets of one part of the project.
CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
# To cross-build: make TARGET=aarch64-unknown-linux-gnu. CC links, and defaults to that target's gcc.
TARGET :=
RELEASE_DIR := $(TARGET_DIR)$(if $(TARGET),/$(TARGET))/release
ifneq ($(TARGET),)
ifeq ($(origin CC),default)
CC := $(subst -unknown,,$(TARGET))-gcc
endif
FOR_TARGET := --target $(TARGET) --config 'target.$(TARGET).linker="$(CC)"'
endif
# To leave parts out: make FEATURES=convert,files. See docs/compatibility.md.
FEATURES := default
STRICT := -Wall -Wextra -Werror -pedantic
HOST = $(shell rustc --print host-tuple)
# What runs a command with a nightly Rust, or nothing if none is installed.
NIGHTLY ?= $(shell rustup toolchain list 2>/dev/null | sed -n 's/^\(nightly[^ ]*\).*/rustup run \1/p' | head -n 1)

.PHONY: all build-tools test-tools library header test test-slow test-rust test-package test-valgrind
.PHONY: check-release lint lint-rust clean

all: library command

library: | build-tools
	$(CARGO) build --release --lib $(FOR_TARGET) --no-default-features --features=$(FEATURES)
	ln -sf libtenport.so $(RELEASE_DIR)/libtenport.so.1

# Copies the headers that build.rs generates over the committed ones, and declares them for Rust and other languages.
header:
	messages=$$($(CARGO) check --lib --message-format=json-render-diagnostics) && \
		cp "$$(printf '%s\n' "$$messages" | sed -n 's/.*TENPORT_TARGET.*"out_dir":"\([^"]*\)".*/\1/p')"/tenport*.h include/
	python3 tools/bindings include/tenport_ffi.h
	bindings=$$(sys/generate) && printf '%s\n' "$$bindings" >sys/src/bindings.rs

# What has to come from the system. The tests install all else under target/.
build-tools:
	@tools/scripts/require $(firstword $(CARGO)) $(firstword $(CC))

test-tools:
	@tools/scripts/require $(firstword $(CARGO)) $(firstword $(CC)) $(firstword $(CXX)) python3 git readelf flock

# The two share no build. The package's side mostly keeps only one core busy, and Rust's tests take the other.
test: | test-tools
	printf '%s\n' test-rust test-package | xargs -P 2 -n 1 $(MAKE)

test-rust: | test-tools
	$(CARGO) test

# What would take `make test` past ten minutes in a fresh clone. CI runs it, and files in tools/make/ add to it.
test-slow: | test-tools

test-valgrind:
	TENPORT_TEST_VALGRIND=1 $(CARGO) test --test capi

# What is too slow for every change. Files in tools/make/ add to it.
check-release: test-python-install test-valgrind test-aarch64

lint: lint-rust

lint-rust:
	$(CARGO) fmt --all --check
	rustfmt --edition 2024 --check tests/generators/client.rs
	PYO3_NO_PYTHON=1 $(CARGO) clippy --workspace --all-targets -- -D warnings

clean:
	$(CARGO) clean

include $(wildcard tools/make/*.mk)
