# Lazy values, beside transformers and ttnn.
.PHONY: bench-dequantise

bench: bench-dequantise

bench-dequantise: python-dev
	$(WITH_PEERS) benches/dequantise.py $(ARGS)
