# The engine against its oracles, and beside its peers.
WITH_PEERS = $(call WITH_PACKAGE,frameworks)

.PHONY: test-numerics test-kernel-sets differential bench bench-speed bench-after-torch bench-first-call bench-small-calls pictures

test-package: test-numerics

test-numerics: python-dev
	$(call PYTEST,base) tests/numerics

test-slow: test-kernel-sets

# `make test` runs these on only the best kernel set.
test-kernel-sets: python-dev
	$(CARGO) test --lib -- --ignored every_test_passes
	TENPORT_ISA=portable $(call PYTEST,base) tests/numerics

test-frameworks: differential

# make differential ARGS="--cases 5000 --seed 1000"
differential: python-dev
	$(WITH_PEERS) tests/frameworks/ttnn_peer/differential.py $(ARGS)

bench: bench-speed bench-after-torch bench-first-call bench-small-calls bench-transfers bench-hooks

# make bench-speed ARGS="sweep --rounds 5"
bench-speed: python-dev
	$(WITH_PEERS) benches/speed.py --chart docs/speed.svg $(ARGS)

bench-after-torch: python-dev
	$(WITH_PEERS) benches/after_torch.py

bench-first-call bench-small-calls: bench-%: library
	$(CC) -std=c11 -O2 $(STRICT) -pthread -Iinclude benches/$(subst -,_,$*).c -L$(RELEASE_DIR) -ltenport -Wl,-rpath,'$$ORIGIN' \
		-o $(RELEASE_DIR)/$@
	$(RELEASE_DIR)/$@

pictures: python-dev
	$(WITH_PEERS) docs/draw_layouts.py
