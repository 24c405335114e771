# ttnn's cache files.
.PHONY: tensorbins

# Has ttnn write tests/data/tensorbins again.
tensorbins:
	$(call WITH_PACKAGE,frameworks) tests/frameworks/ttnn_peer/record_tensorbins.py
