.PHONY: test-docs test-docs-with-frameworks

test: test-docs
test-frameworks: test-docs-with-frameworks

# build/python/tenport is both the Python package and a prefix with the headers and the library.
test-docs: python-dev
	$(call PYTEST,base) tests/docs -m 'not frameworks'

test-docs-with-frameworks: python-dev
	$(call PYTEST,base) tests/docs -m frameworks
