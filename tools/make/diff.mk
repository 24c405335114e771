# Comparing tensors, and whole runs.
.PHONY: bench-compare

bench: bench-compare

bench-compare: python-dev
	$(call WITH_PACKAGE,base) benches/compare.py
