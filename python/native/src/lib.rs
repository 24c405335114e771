//! `tenport._native`: the `Tensor` type, DLPack, buffers, and every call that C makes into Python.
//!
//! Everything else is Python that reaches the same shared library through ctypes.

// An `unsafe fn` states its contract once; `unsafe` blocks in safe code each give their reason.
#![allow(unsafe_op_in_unsafe_fn)]
// DLPack names its constants kDLCPU and so on.
#![allow(non_upper_case_globals)]

mod buffer;
mod c10;
mod callback;
mod capsule;
mod conv_plan;
mod errors;
mod function;
mod hold;
mod import;
mod interpreter;
mod members;
mod numpy;
mod options;
mod output;
mod package;
mod pin;
mod producer;
mod reference;
mod table;
mod tensor;
mod torch;
mod view;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        buffer::from_buffer,
        c10::{torch_deleter, torch_storage},
        callback::{add_event_callback, operand_callback_address, set_layout_policy, subscribe},
        capsule::capsule_device,
        conv_plan::ConvPlan,
        errors::{check_status, complete_event, raise_unclaimed},
        function::wrap_function,
        hold::torch_owners,
        import::{from_dlpack, share},
        interpreter::Closer,
        options::convert_options,
        output::prepare_into,
        package::{bind, to_ttnn},
        reference::{Reference, adopt},
        tensor::Tensor,
        wait::{wait_for_event, wait_for_shards},
    };
}
