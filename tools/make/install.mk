PREFIX ?= /usr/local
VERSION := $(firstword $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml))
INSTALL_ROOT = $(DESTDIR)$(PREFIX)

.PHONY: command install test-install test-embedding bench-convert

# The `tenport` command, which links the shared library.
command: library
	TENPORT_LIB_DIR=$(abspath $(RELEASE_DIR)) $(CARGO) build --release -p tenport-cli $(FOR_TARGET)

# Under sudo there is often no cargo, and then what `make` built is installed as it is.
install: $(if $(shell command -v $(CARGO)),command)
	install -d "$(INSTALL_ROOT)/bin" "$(INSTALL_ROOT)/include/tenport" "$(INSTALL_ROOT)/lib"
	install -m 755 $(RELEASE_DIR)/tenport "$(INSTALL_ROOT)/bin/"
ifneq ($(findstring darwin,$(or $(TARGET),$(shell uname | tr D d))),)
	install -m 755 $(RELEASE_DIR)/libtenport.dylib "$(INSTALL_ROOT)/lib/"
else
	install -m 755 $(RELEASE_DIR)/libtenport.so "$(INSTALL_ROOT)/lib/libtenport.so.$(VERSION)"
	ln -sf libtenport.so.$(VERSION) "$(INSTALL_ROOT)/lib/libtenport.so.1"
	ln -sf libtenport.so.1 "$(INSTALL_ROOT)/lib/libtenport.so"
	CC="$(CC)" sh tools/packaging/seal-archive $(RELEASE_DIR)/libtenport.a "$(INSTALL_ROOT)/lib/libtenport.a"
endif
	install -m 644 include/*.h include/*.hpp "$(INSTALL_ROOT)/include/"
	install -m 644 include/tenport/* "$(INSTALL_ROOT)/include/tenport/"
	umask 022 && sh tools/packaging/install-metadata "$(INSTALL_ROOT)" $(VERSION)

test-slow: test-install

test-install: library
	@tools/scripts/require npm
	CARGO_TARGET_DIR=$(abspath $(TARGET_DIR)) tests/install/run

check-release: test-embedding

# What needs another compiler, or another build of the library.
test-embedding: library
	CARGO_TARGET_DIR=$(abspath $(TARGET_DIR)) tests/install/run fetch_content beside_another_rust_library from_go \
		leaving_out_files_and_devices leaving_out_everything

bench: bench-convert

bench-convert: python-dev
	$(call WITH_PACKAGE,base) benches/convert.py $(ARGS)
