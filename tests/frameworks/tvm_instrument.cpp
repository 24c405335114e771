// The shipped instrument as a module, so that a test can give it to a VM.
#include <tenport/tvm.hpp>

static tvm::ffi::Function make() { return tenport::tvm_instrument(); }

TVM_FFI_DLL_EXPORT_TYPED_FUNC(instrument, make);
