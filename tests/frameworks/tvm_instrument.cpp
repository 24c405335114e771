// The shipped instrument as a module, so that a test can give it to a VM.
#include <tenport/tvm.hpp>

static void trace(tvm::ffi::Module vm) { tenport::trace_tvm(vm); }

TVM_FFI_DLL_EXPORT_TYPED_FUNC(trace, trace);
