.PHONY: abi-baseline

# Adds what is new to tests/abi/baseline.txt, and freezes the headers as tests/abi/releases/MAJOR.MINOR/. It refuses a removal
# or a change unless BREAK_ABI=1, which is for declarations that no release has shipped.
abi-baseline: header
	BREAK_ABI=$(BREAK_ABI) $(CARGO) test --test abi -- --ignored --nocapture record
