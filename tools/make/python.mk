# The Python package. `make python-dev` leaves it importable from build/python.
PYTHON_PROFILE ?= release
WITH_PACKAGE = PYTHONPATH=$(CURDIR)/build/python "$$(tools/scripts/python-env $(1))/bin/python"
PYTEST = $(call WITH_PACKAGE,$(1)) -m pytest -q

.PHONY: python-dev lock wheel test-python test-frameworks test-python-install lint-python bench-exchange bench-resharding

python-dev:
	CARGO=$(CARGO) "$$(tools/scripts/python-env base)/bin/python" tools/packaging/stage.py build/python $(PYTHON_PROFILE)

# After a change to tools/requirements/*.txt. To take newer versions of what those leave open: make lock ARGS=--upgrade
lock:
	tools/scripts/lock-requirements $(ARGS)

# Wheels for any Linux with glibc 2.28, and the sdist. make wheel ARCHS=x86_64 makes one.
ARCHS ?= x86_64 aarch64
DIST ?= dist

wheel: | build-tools
	tools=$$(tools/scripts/python-env wheel)/bin && "$$tools/python" -m hatchling build -t sdist -d "$(DIST)" && \
	for arch in $(ARCHS); do \
		rust=$$(tools/scripts/rust-for $$arch) && \
		PATH="$$tools:$$rust:$$PATH" CARGO_TARGET_DIR="$(abspath $(TARGET_DIR))/wheel" TENPORT_MANYLINUX_ARCH=$$arch \
			python -m hatchling build -t wheel -d "$(DIST)" || exit; \
	done

test-package: test-python

test-python: python-dev
	$(call PYTEST,base) tests/python

test-frameworks: python-dev
	$(call PYTEST,frameworks) tests/frameworks

# Makes both wheels. Installs one, the sdist and a git URL, each into a clean environment.
test-python-install:
	$(call PYTEST,base) tests/install

bench: bench-exchange bench-resharding

bench-exchange: python-dev
	$(call WITH_PACKAGE,frameworks) benches/exchange.py

bench-resharding: python-dev
	$(call WITH_PACKAGE,frameworks) benches/resharding.py

lint: lint-python

lint-python:
	env=$$(tools/scripts/python-env base) && "$$env/bin/ruff" check && "$$env/bin/ruff" format --check && "$$env/bin/mypy"
