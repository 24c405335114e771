use crate::{ConvOptions, ConvertOptions, Desc, Result, Tensor};
use std::ffi::c_void;
use std::ptr;
use tenport_sys::*;

handle! {
    /// A conversion or a weight preparation that is planned once, and runs on any memory and any thread.
    Program, tenport_program_t, tenport_program_retain, tenport_program_release
}

/// A tensor brings its own offset.
pub(crate) fn anywhere(desc: &Desc) -> Desc {
    Desc(tenport_desc_t { bit_offset: 0, ..desc.0 })
}

impl Program {
    pub fn convert(source: &Desc, options: &ConvertOptions) -> Result<Self> {
        make!(tenport_program_compile_convert(&anywhere(source), options))
    }

    pub fn conv_weights(weight: &Desc, groups: i64, options: &ConvOptions) -> Result<Self> {
        make!(tenport_program_compile_conv_weights(&anywhere(weight), groups, options))
    }

    methods! {
        pub fn describe() -> Result<Desc> = make tenport_program_describe();
        pub fn explain() -> String = get tenport_program_explain();
        pub fn run(source: &Tensor) -> Result<Tensor> =
            make tenport_program_run_tensor(source, ptr::null_mut::<c_void>(), 0usize);
    }

    /// Writes the bytes of [`Self::run`]'s result.
    pub fn run_into(&self, source: &Tensor, buffer: &mut [u8]) -> Result<()> {
        make!(tenport_program_run_tensor(self, source, buffer.as_mut_ptr().cast::<c_void>(), buffer.len()))
            .map(drop::<Tensor>)
    }
}
