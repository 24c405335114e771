# ttnn's cache files.
.PHONY: bench-as-tensor tensorbins

bench: bench-as-tensor

bench-as-tensor: python-dev
	$(call WITH_PACKAGE,frameworks) benches/as_tensor.py $(ARGS)

# Has ttnn write tests/data/tensorbins again.
tensorbins:
	$(call WITH_PACKAGE,frameworks) tests/frameworks/ttnn_peer/record_tensorbins.py
