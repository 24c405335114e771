//! `tenport._native`: Python's one way to the library, through the safe wrapper in rust/.
//!
//! `Tensor` is a class of this crate. The other classes are Python's, which has their docstrings and keywords, over the
//! functions that each file here lists in a table of `macros.rs`.

// An `unsafe fn` states its contract once; `unsafe` blocks in safe code each give their reason.
#![allow(unsafe_op_in_unsafe_fn)]
// DLPack names its constants kDLCPU and so on.
#![allow(non_upper_case_globals)]

#[macro_use]
mod macros;

mod buffer;
mod c10;
mod callback;
mod capsule;
mod compare;
mod conv;
mod conv_plan;
mod description;
mod device;
mod diff;
mod errors;
mod files;
mod function;
mod handle;
mod hold;
mod hooks;
mod import;
mod interpreter;
mod lazy;
mod library;
mod members;
mod mesh;
mod numpy;
#[cfg_attr(not(target_os = "linux"), path = "no_openmp.rs")]
mod openmp;
mod options;
mod output;
mod package;
mod packing;
mod pin;
mod producer;
mod program;
mod streams;
mod table;
mod tensor;
mod torch;
mod ttnn_layer;
mod ttnn_usual;
mod values;
mod view;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        buffer::from_buffer,
        c10::{torch_deleter, torch_storage},
        capsule::capsule_device,
        conv_plan::ConvPlan,
        description::Description,
        errors::{check_status, raise_unclaimed},
        function::wrap_function,
        handle::Handle,
        hold::torch_owners,
        import::{from_dlpack, share},
        interpreter::Closer,
        package::bind,
        tensor::Tensor,
        ttnn_layer::ttnn_plan,
        ttnn_usual::{ttnn_borrow, ttnn_prepare_usual},
    };

    #[pymodule_init]
    fn add_tables(module: &Bound<PyModule>) -> PyResult<()> {
        use crate::*;
        let tensors = [compare::add, conv::add, description::add, files::add, lazy::add, mesh::add, view::add];
        let runtimes = [device::add, diff::add, hooks::add, library::add, program::add];
        tensors.iter().chain(&runtimes).try_for_each(|add| add(module))
    }
}
