# What macos.mk and windows.mk share. Another Rust would rebuild everything in Cargo's usual folder.
PORTS_DIR := $(abspath $(TARGET_DIR))/ports

# `$(call WITH_PORTS_RUST,OPT_LEVEL[,mingw]) command`. These builds are not timed, so they are barely optimised.
WITH_PORTS_RUST = rust=$$(tools/ports/rust $(2)) && PATH="$$rust:$$PATH" PORTS_DIR="$(PORTS_DIR)" \
	CARGO_TARGET_DIR="$(PORTS_DIR)" CARGO_PROFILE_RELEASE_OPT_LEVEL=$(1) CARGO_PROFILE_RELEASE_CODEGEN_UNITS=64

# Builds a wheel, and unpacks it in $(PORTS_DIR)/$(1).
UNPACKED_WHEEL = sh -ec 'rm -rf "$$0"; "$$(tools/scripts/python-env wheel)/bin/python" -m hatchling build -t wheel -d "$$0"; \
	python3 -m zipfile -e "$$0"/*-$(2).whl "$$0"; chmod +x "$$0"/tenport/bin/*' "$(PORTS_DIR)/$(1)"

# The Python tests that reach the system.
SYSTEM_TESTS := tests/ports/test_any_system.py $(wildcard tests/python/test_command_*.py) \
	$(patsubst %,tests/python/test_%.py,dlpack dump folders lazy mesh saved_files tensor tensorbin)
