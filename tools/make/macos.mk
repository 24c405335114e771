# Nothing runs on macOS here. Its build is linked with zig, and its POSIX code is run on Linux.
MACOS := aarch64-apple-darwin
FOR_MACOS = $(call WITH_PORTS_RUST,0) CARGO_TARGET_AARCH64_APPLE_DARWIN_LINKER="$(CURDIR)/tools/ports/macos-cc"

.PHONY: link-macos test-posix

check-release: link-macos test-posix

link-macos:
	$(FOR_MACOS) CARGO_BUILD_TARGET=$(MACOS) $(call UNPACKED_WHEEL,macos,macosx_11_0_arm64)
	$(FOR_MACOS) tools/ports/check-macos

test-posix:
	$(call WITH_PORTS_RUST,1) TENPORT_PLAIN_POSIX=1 $(call UNPACKED_WHEEL,posix,linux_*)
	PORTS_DIR="$(PORTS_DIR)" tools/ports/test-c posix
	PYTHONPATH="$(PORTS_DIR)/posix" "$$(tools/scripts/python-env base)/bin/python" -m pytest -q $(SYSTEM_TESTS) \
		tests/python/test_files_in_use.py $$(tools/ports/left-out posix)
