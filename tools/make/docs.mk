.PHONY: test-docs

test: test-docs

# build/python/tenport is both the Python package and a prefix with the headers and the library.
test-docs: python-dev
	$(call PYTEST,base) tests/docs
