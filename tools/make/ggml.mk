# ggml's dtypes, beside llama.cpp.
.PHONY: check-ggml-types bench-ggml-types

# It is apart from the tests because llama-quantize takes a while to set up the IQ types.
check-ggml-types: python-dev
	prefix=$$(tools/scripts/llama-prefix) && $(call WITH_PACKAGE,base) tests/frameworks/llama_peer/quantize_each_type.py "$$prefix"

bench: bench-ggml-types

bench-ggml-types: python-dev
	prefix=$$(tools/scripts/llama-prefix) && $(call WITH_PACKAGE,base) benches/ggml_types.py "$$prefix" $(ARGS)
