.PHONY: bench-transfers

# Measures XLA's CPU plugin, or the one that TENPORT_PJRT_PLUGIN names.
bench-transfers: library
	package=$$(echo "$$(tools/scripts/python-env base)"/lib/python*/site-packages/xla_plugins/xla_cpu_pjrt) && \
	$(CC) -std=c99 -O2 $(STRICT) -Iinclude -isystem "$$package/include" benches/transfers.c \
		-L$(RELEASE_DIR) -ltenport -Wl,-rpath,'$$ORIGIN' -o $(RELEASE_DIR)/bench_transfers && \
	$(RELEASE_DIR)/bench_transfers "$${TENPORT_PJRT_PLUGIN:-$$package/xla_cpu_pjrt.so}"
