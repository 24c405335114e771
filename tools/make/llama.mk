# tenport/ggml.hpp and the diff, on conda-forge's llama.cpp.
LLAMA_PEER := tests/frameworks/llama_peer
WITH_LLAMA = export LLAMA_PREFIX="$$(tools/scripts/llama-prefix)" && test -n "$$LLAMA_PREFIX" &&
# Its libraries bring a newer libstdc++ than the linker's, which must also be found first when the program starts.
BUILD_WITH_LLAMA = $(CXX) -std=c++17 $(STRICT) -Wshadow -Wconversion -Wold-style-cast -Iinclude -isystem "$$LLAMA_PREFIX/include" $(1) \
	-rdynamic -L$(RELEASE_DIR) -ltenport -L"$$LLAMA_PREFIX/lib" -lggml -lggml-base \
	-Wl,-rpath,'$$ORIGIN',-rpath,"$$LLAMA_PREFIX/lib",--allow-shlib-undefined

.PHONY: test-ggml run-llama llama-sweep

test-frameworks: test-ggml

test-ggml: library
	$(WITH_LLAMA) $(call BUILD_WITH_LLAMA,$(LLAMA_PEER)/trace_graphs.cpp) -lggml-cpu -o $(RELEASE_DIR)/trace_graphs \
		$(foreach name,buffer_is_host buft_get_device dev_type tensor_get,-Xlinker --wrap=ggml_backend_$(name))
	$(RELEASE_DIR)/trace_graphs

run-llama: library
	$(WITH_LLAMA) $(call BUILD_WITH_LLAMA,-O2 $(LLAMA_PEER)/run_llama.cpp) -lllama -o $(RELEASE_DIR)/run_llama

# make llama-sweep ARGS="'smol/Q8_0/* dump' --dumps target/dumps"
llama-sweep: run-llama python-dev
	$(WITH_LLAMA) $(call WITH_PACKAGE,frameworks) $(LLAMA_PEER)/sweep.py $(RELEASE_DIR)/run_llama $(ARGS)
