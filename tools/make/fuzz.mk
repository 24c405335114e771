# Fuzzing needs a nightly toolchain and `cargo install cargo-fuzz`. The tests and the lints need neither.
FUZZ_TARGETS ?= dlpack_import convert layout checkpoint gguf dump model tensorbin
FUZZ_SECONDS ?= 600

.PHONY: fuzz lint-fuzz

fuzz:
	mkdir -p tests/fuzz/corpus/checkpoint tests/fuzz/corpus/tensorbin
	cp tests/data/checkpoints/*.safetensors tests/fuzz/corpus/checkpoint/
	cp tests/data/tensorbins/*.tensorbin tests/fuzz/corpus/tensorbin/
	for target in $(FUZZ_TARGETS); do \
		cargo +nightly fuzz run --fuzz-dir tests/fuzz $$target -- -max_total_time=$(FUZZ_SECONDS) -timeout=25 || exit; \
	done

lint: lint-fuzz

lint-fuzz:
	$(CARGO) fmt --manifest-path tests/fuzz/Cargo.toml --check
	$(CARGO) clippy --manifest-path tests/fuzz/Cargo.toml --no-default-features --target-dir $(TARGET_DIR) -- -D warnings
