.PHONY: abi-baseline test-generators

test: test-generators

# tenport_ffi.h through cffi and bindgen.
test-generators: python-dev
	$(call PYTEST,base) tests/generators

# Adds what is new to tests/abi/baseline.txt, and freezes the headers as tests/abi/releases/MAJOR.MINOR/. It refuses a removal
# or a change unless BREAK_ABI=1, which is for declarations that no release has shipped.
abi-baseline: header
	BREAK_ABI=$(BREAK_ABI) $(CARGO) test --test abi -- --ignored --nocapture record
