# Planned convolutions and `tenport.ttnn`, beside ttnn on mock chips.
TTNN_PEER := tests/frameworks/ttnn_peer
CHIPS := wormhole blackhole

.PHONY: differential-plans sweep-ttnn-releases recorded-plans demo-ttnn bench-ttnn-conv bench-ttnn-install

test-frameworks: differential-plans

# The whole sweep: make differential-plans SWEEP="--real --cases 5000"
SWEEP ?= --cases 200
differential-plans: python-dev
	for chip in $(CHIPS); do PEER_ARCH=$$chip $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py $(SWEEP) || exit; done

# The same on other releases. One that passes can join SWEPT in python/tenport/ttnn/_releases.py.
TTNN_RELEASES ?= 0.79.0 0.80.0
sweep-ttnn-releases: python-dev
	python=$$(tools/scripts/python-env frameworks)/bin/python && for release in $(TTNN_RELEASES); do \
		folder=$(abspath $(TARGET_DIR))/ttnn/$$release && \
		{ [ -d "$$folder" ] || "$$python" -m pip install -q --no-deps --target "$$folder" ttnn==$$release; } && \
		for chip in $(CHIPS); do \
			PEER_ARCH=$$chip PYTHONPATH=$(CURDIR)/build/python:$$folder "$$python" $(TTNN_PEER)/conv_sweep.py $(SWEEP) || exit; \
		done || exit; \
	done

recorded-plans: python-dev
	PEER_ARCH=wormhole $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py --cases 300 --record tests/data/plans/wormhole.jsonl
	PEER_ARCH=blackhole $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py --cases 200 --seed 300 --record tests/data/plans/blackhole.jsonl

demo-ttnn: python-dev
	$(WITH_PEERS) -m tenport.ttnn --report $(TTNN_PEER)/run_on_mock.py examples/python/ttnn_models.py

bench: bench-ttnn-conv bench-ttnn-install

bench-ttnn-conv: python-dev
	$(WITH_PEERS) benches/ttnn_conv.py $(ARGS)

bench-ttnn-install: python-dev
	$(WITH_PEERS) benches/ttnn_install.py $(ARGS)
