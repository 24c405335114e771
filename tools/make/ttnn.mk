# Planned convolutions, beside ttnn's public calls on a mock chip.
TTNN_PEER := tests/frameworks/ttnn_peer
CHIPS := wormhole blackhole

.PHONY: differential-plans test-ttnn-conv recorded-plans demo-ttnn bench-ttnn-conv

test-frameworks: differential-plans test-ttnn-conv demo-ttnn

# make differential-plans SWEEP="--cases 2500 --seed 1000"
SWEEP ?= --real --cases 400
differential-plans: python-dev
	for chip in $(CHIPS); do PEER_ARCH=$$chip $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py $(SWEEP) || exit; done

# A process has one mock cluster, so these run apart from the other tests.
test-ttnn-conv: python-dev
	$(call PYTEST,frameworks) $(TTNN_PEER)/conv_checks.py

recorded-plans: python-dev
	PEER_ARCH=wormhole $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py --cases 300 --record tests/data/plans/wormhole.jsonl
	PEER_ARCH=blackhole $(WITH_PEERS) $(TTNN_PEER)/conv_sweep.py --cases 200 --seed 300 --record tests/data/plans/blackhole.jsonl

demo-ttnn: python-dev
	$(WITH_PEERS) $(TTNN_PEER)/mock_chip.py examples/python/ttnn_resnet.py

bench: bench-ttnn-conv

bench-ttnn-conv: python-dev
	$(WITH_PEERS) benches/ttnn_conv.py $(ARGS)
