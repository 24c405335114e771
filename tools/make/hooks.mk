.PHONY: example-runtime demo-hooks bench-hooks bench-dump

HOOKS_LINK := -Iinclude -L$(RELEASE_DIR) -ltenport -Wl,-rpath,'$$ORIGIN'

example-runtime: library
	$(CXX) -std=c++17 -O2 $(STRICT) -shared -fPIC examples/cpp/runtime.cpp $(HOOKS_LINK) \
		-o $(RELEASE_DIR)/libexample_runtime.so

# make demo-hooks ARGS=relu
demo-hooks: example-runtime
	$(CC) -std=c99 -O2 $(STRICT) examples/c/find_fault.c -lexample_runtime $(HOOKS_LINK) -o $(RELEASE_DIR)/find_fault
	$(RELEASE_DIR)/find_fault $(ARGS)

bench-hooks: library
	$(CC) -std=c99 -O2 $(STRICT) benches/hooks.c $(HOOKS_LINK) -o $(RELEASE_DIR)/bench_hooks
	$(RELEASE_DIR)/bench_hooks

bench-dump: library python-dev
	$(CXX) -std=c++17 -O2 $(STRICT) benches/dump.cpp $(HOOKS_LINK) -o $(RELEASE_DIR)/bench_dump
	$(call WITH_PACKAGE,frameworks) benches/dump.py $(RELEASE_DIR)/bench_dump
