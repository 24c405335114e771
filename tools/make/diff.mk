# Comparing tensors, and whole runs.
.PHONY: bench-compare bench-diff fault-sweep diff-picture

bench: bench-compare bench-diff

bench-compare: python-dev
	$(call WITH_PACKAGE,base) benches/compare.py

bench-diff: python-dev
	$(call WITH_PACKAGE,frameworks) benches/diff.py $(ARGS)

# make fault-sweep ARGS="--half tune --dumps target/dumps"
fault-sweep: python-dev
	$(call WITH_PACKAGE,frameworks) tests/frameworks/faults/sweep.py $(ARGS)

pictures: diff-picture

diff-picture: python-dev
	$(call WITH_PACKAGE,frameworks) docs/draw_diff.py
