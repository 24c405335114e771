.PHONY: abi-baseline test-generators test-bindgen

test-package: test-generators
test-slow: test-bindgen

# tenport_ffi.h through cffi.
test-generators: python-dev
	$(call PYTEST,base) tests/generators -k 'not bindgen'

# The same through bindgen, which has to be compiled first, and that sys/ is current.
test-bindgen: python-dev
	$(call PYTEST,base) tests/generators -k bindgen

# Adds what is new to tests/abi/baseline.txt, and freezes the headers as tests/abi/releases/MAJOR.MINOR/. It refuses a removal
# or a change unless BREAK_ABI=1, which is for declarations that no release has shipped.
abi-baseline: header
	BREAK_ABI=$(BREAK_ABI) $(CARGO) test --test abi -- --ignored --nocapture record
