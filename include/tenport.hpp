// Tenport for C++17: a header-only wrapper over the whole C ABI, with or without exceptions.
// SPDX-License-Identifier: Apache-2.0
//
// A function without a comment is documented at the C call that it makes. The calls of tenport_dlpack.h are in
// tenport/dlpack.hpp, which this header leaves out for the same reason as tenport.h does.
//
// Handles.    A class such as Tensor holds one reference; a copy shares the object. get() lends the C handle,
//             adopt() takes one over, share() retains one, and detach() gives the reference up.
// Errors.     A call that can fail returns a Result<T> or a Status. Ask it with ok() and error(), or just use
//             its value: that throws tenport::Error after a failure, or aborts under -fno-exceptions.
// Callbacks.  Any callable will do. It returns void or a Status, and what it throws becomes a status.
#ifndef TENPORT_HPP
#define TENPORT_HPP

#include "tenport/checkpoint.hpp"
#include "tenport/context.hpp"
#include "tenport/conv.hpp"
#include "tenport/conv_plan.hpp"
#include "tenport/diff.hpp"
#include "tenport/executor.hpp"
#include "tenport/function.hpp"
#include "tenport/hooks.hpp"
#include "tenport/lazy.hpp"
#include "tenport/library.hpp"
#include "tenport/mesh.hpp"
#include "tenport/program.hpp"
#include "tenport/tensor.hpp"
#include "tenport/tensorbin.hpp"

#endif
