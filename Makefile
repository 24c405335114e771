# Each file in tools/make/ adds the targets of one part of the project.
CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
RELEASE_DIR := $(TARGET_DIR)/release
STRICT := -Wall -Wextra -Werror -pedantic

.PHONY: all library header test test-rust test-valgrind lint lint-rust clean

all: library command

library:
	$(CARGO) build --release --lib
	ln -sf libtenport.so $(RELEASE_DIR)/libtenport.so.1

# Copies the headers that build.rs generates over the committed ones, and declares them in Rust.
header:
	messages=$$($(CARGO) check --lib --message-format=json-render-diagnostics) && \
		cp "$$(printf '%s\n' "$$messages" | sed -n 's/.*TENPORT_TARGET.*"out_dir":"\([^"]*\)".*/\1/p')"/tenport*.h include/
	python3 tools/bindings rust sys/src/bindings.rs

test: test-rust

test-rust:
	$(CARGO) test

test-valgrind:
	TENPORT_TEST_VALGRIND=1 $(CARGO) test --test capi

lint: lint-rust

lint-rust:
	$(CARGO) fmt --all --check
	PYO3_NO_PYTHON=1 $(CARGO) clippy --workspace --all-targets -- -D warnings

clean:
	$(CARGO) clean

include $(wildcard tools/make/*.mk)
