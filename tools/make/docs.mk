.PHONY: docs test-docs test-docs-with-frameworks

check-release: docs

# The manual and the reference as one site. A broken link or a public name without a comment fails it.
docs: python-dev
	rm -rf build/docs && mkdir -p build/docs/source
	$(call WITH_PACKAGE,docs) -m sphinx --quiet --fail-on-warning --conf-dir tools/docs --doctree-dir build/docs/doctrees \
		build/docs/source build/docs/html
	@echo "The site is in build/docs/html/index.html"

test-package: test-docs
test-frameworks: test-docs-with-frameworks

# build/python/tenport is both the Python package and a prefix with the headers and the library.
test-docs: python-dev $(STANDIN)
	LD_LIBRARY_PATH=$(CURDIR)/$(dir $(STANDIN)) $(call PYTEST,base) tests/docs -m 'not frameworks'

test-docs-with-frameworks: python-dev
	$(call PYTEST,base) tests/docs -m frameworks
