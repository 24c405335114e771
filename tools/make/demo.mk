.PHONY: demo

# make demo ARGS="model.safetensors tensor.name 16 bfloat8_b prepared.bin"
demo: library
	$(CC) -std=c99 -O2 $(STRICT) -Iinclude examples/c/prepare_weights.c \
		-L$(RELEASE_DIR) -ltenport -Wl,-rpath,'$$ORIGIN' -o $(RELEASE_DIR)/prepare_weights
	$(RELEASE_DIR)/prepare_weights $(ARGS)
