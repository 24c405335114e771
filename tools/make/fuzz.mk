# Coverage-guided fuzzing with libFuzzer: make fuzz FUZZ_TARGETS="gguf model" FUZZ_SECONDS=20
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/targets/*.rs)))
FUZZ_SECONDS ?= 600
FUZZ_JOBS ?= 2
FUZZ_DIR := $(abspath $(TARGET_DIR))/fuzz
# Any Rust takes these. Only the address sanitizer needs a nightly one.
COVERAGE := -Cpasses=sancov-module \
	$(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

.PHONY: fuzz fuzz-lock lint-fuzz

check-release: fuzz

# A failing input is left in tests/fuzz/artifacts. Give its path to the target's program to repeat the failure.
fuzz: fuzz-lock
	@$(if $(NIGHTLY),,echo "WARNING: fuzzing WITHOUT the address sanitizer, because there is no nightly Rust" >&2)
	RUSTFLAGS="$(COVERAGE) $(if $(NIGHTLY),-Zsanitizer=address)" $(NIGHTLY) $(CARGO) build --release \
		--manifest-path tests/fuzz/Cargo.toml --target $(HOST) --target-dir $(FUZZ_DIR)
	mkdir -p $(addprefix tests/fuzz/corpus/,checkpoint tensorbin $(FUZZ_TARGETS)) tests/fuzz/artifacts
	cp tests/data/checkpoints/*.safetensors tests/data/release*/*.safetensors tests/fuzz/corpus/checkpoint/
	cp tests/data/tensorbins/*.tensorbin tests/fuzz/corpus/tensorbin/
	printf '%s\n' $(FUZZ_TARGETS) | xargs -P $(FUZZ_JOBS) -n 1 sh -c \
		'$(FUZZ_DIR)/$(HOST)/release/$$0 tests/fuzz/corpus/$$0 -max_total_time=$(FUZZ_SECONDS) -len_control=0 -timeout=25 \
			-artifact_prefix=tests/fuzz/artifacts/$$0- 2>$(FUZZ_DIR)/$$0.log && grep -H DONE $(FUZZ_DIR)/$$0.log || \
			{ tail -n 60 $(FUZZ_DIR)/$$0.log; echo "FAILED: the fuzz target $$0"; exit 1; }'

# The targets are a workspace of their own, and take the library's versions of what it depends on.
fuzz-lock:
	cp Cargo.lock tests/fuzz/

lint: lint-fuzz

lint-fuzz: fuzz-lock
	$(CARGO) fmt --manifest-path tests/fuzz/Cargo.toml --check
	$(CARGO) clippy --manifest-path tests/fuzz/Cargo.toml --no-default-features --target-dir $(TARGET_DIR) -- -D warnings
