# The Windows build, under wine. Debian has the tools as wine, wine64 and gcc-mingw-w64-x86-64-posix.
WINDOWS := x86_64-pc-windows-gnu
WINDOWS_CC := x86_64-w64-mingw32-gcc
# The linker is named by its path, as CMake gives it, so that the two share one build.
FOR_WINDOWS = $(call WITH_PORTS_RUST,1,mingw) CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER="$$(command -v $(WINDOWS_CC))"

.PHONY: lint-windows wheel-windows test-windows

check-release: lint-windows test-windows

# For MSVC, which cannot be linked here.
lint-windows:
	$(call WITH_PORTS_RUST,1) PYO3_NO_PYTHON=1 $(CARGO) clippy --target x86_64-pc-windows-msvc \
		-p tenport -p tenport-cli -p tenport-python -- -D warnings

wheel-windows:
	@tools/scripts/require wine $(WINDOWS_CC) micromamba
	$(FOR_WINDOWS) CARGO_BUILD_TARGET=$(WINDOWS) $(call UNPACKED_WHEEL,windows,win_amd64)

test-windows: wheel-windows
	$(FOR_WINDOWS) tools/ports/test-c windows
	$(FOR_WINDOWS) tools/ports/test-cmake-on-windows
	$(FOR_WINDOWS) tools/ports/wine python -m pytest -q $(SYSTEM_TESTS) tests/ports/test_windows.py \
		$$(tools/ports/left-out windows)
