# The AVX-512 kernels on a processor without them. Debian has the emulator as bochs, bochs-term and vgabios.
.PHONY: test-avx512 count-avx512

# The kernels against the portable ones, and then whole conversions. Bochs 2.7 rounds ties to float16 away from zero,
# so the tests that make float16 are left out. No AVX-512 kernel does.
test-avx512:
	messages=$$($(CARGO) test --lib --no-run --message-format=json-render-diagnostics) && \
	tests=$$(printf '%s\n' "$$messages" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p') && \
	export TENPORT_NUM_THREADS=1 && run="tools/emulator/run $$tests --test-threads=1" && \
	$$run --ignored this_processor_has_avx512 && \
	$$run kernel_sets:: --skip float16 --skip sums_ --skip profiles_ && \
	TENPORT_TEST_SEEDS=40 $$run every_small_float_pattern a_transposed_view_packs permuted_copies long_runs_of_small

# Emulation cannot time a kernel, so this counts its instructions.
count-avx512: library
	$(CC) -std=c99 -O2 $(STRICT) -Iinclude benches/instructions.c -L$(RELEASE_DIR) -ltenport \
		-Wl,-rpath,'$$ORIGIN',-z,now -o $(RELEASE_DIR)/instructions
	python3 benches/instructions.py $(RELEASE_DIR)/instructions avx512
