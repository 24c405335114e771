//! Weights with side data, as a CPU runtime's kernels read them.

use crate::call::Argument;
use crate::program::anywhere;
use crate::{ConvOptions, DType, Desc, MeshTensor, Program, Result, Tensor};
use std::ffi::c_void;
use tenport_sys::*;

/// As `tenport_side_field_t`.
#[derive(Clone, Debug, Default)]
pub struct SideField {
    pub values: Option<Tensor>,
    pub dtype: DType,
    pub place: tenport_field_place_t,
    pub sum_factor: i64,
}

/// As `tenport_packing_t`. Its methods are those of a [`Preparation`](crate::Preparation), with this as the options' packing.
#[derive(Clone, Debug, Default)]
pub struct Packing {
    pub fields: Vec<SideField>,
    pub scale_adjust: f64,
    pub panel_taps: i64,
    pub panel_rotation: i64,
    pub panel_outputs: i64,
    pub panel_inputs: i64,
    pub bias: Option<Tensor>,
    pub scale: Option<Tensor>,
    pub input_zero_point: i32,
    pub compensation: tenport_compensation_t,
}

impl Packing {
    /// Lends C's options, which point to this.
    fn within<T>(&self, options: &ConvOptions, call: impl FnOnce(*const ConvOptions) -> T) -> T {
        let fields = Vec::from_iter(self.fields.iter().map(|field| tenport_side_field_t {
            values: field.values.as_ref().to_c(),
            dtype: field.dtype.0,
            place: field.place,
            sum_factor: field.sum_factor,
        }));
        let packing = tenport_packing_t {
            fields: fields.as_ptr(),
            field_count: fields.len(),
            scale_adjust: self.scale_adjust,
            panel_taps: self.panel_taps,
            panel_rotation: self.panel_rotation,
            panel_outputs: self.panel_outputs,
            panel_inputs: self.panel_inputs,
            bias: self.bias.as_ref().to_c(),
            scale: self.scale.as_ref().to_c(),
            input_zero_point: self.input_zero_point,
            compensation: self.compensation,
            ..Default::default()
        };
        call(&ConvOptions { struct_size: size_of::<ConvOptions>(), packing: &packing, ..*options })
    }

    pub fn describe(&self, weight: &Desc, groups: i64, options: &ConvOptions) -> Result<Desc> {
        self.within(options, |options| make!(tenport_conv_describe_weights(weight, groups, options)))
    }

    pub fn prepare(&self, weight: &Tensor, groups: i64, options: &ConvOptions) -> Result<Tensor> {
        self.within(options, |options| make!(tenport_conv_prepare_weights(weight, groups, options)))
    }

    /// Writes the bytes of [`Self::prepare`]'s result.
    pub fn prepare_into(&self, weight: &Tensor, groups: i64, options: &ConvOptions, buffer: &mut [u8]) -> Result<()> {
        let (start, size) = (buffer.as_mut_ptr().cast::<c_void>(), buffer.len());
        self.within(options, |options| call!(tenport_conv_prepare_weights_into(weight, groups, options, start, size)))
    }

    pub fn prepare_mesh(&self, weight: &MeshTensor, groups: i64, options: &ConvOptions) -> Result<MeshTensor> {
        self.within(options, |options| make!(tenport_conv_prepare_mesh_weights(weight, groups, options)))
    }

    /// The program keeps a copy of the vectors' values.
    pub fn compile(&self, weight: &Desc, groups: i64, options: &ConvOptions) -> Result<Program> {
        self.within(options, |options| make!(tenport_program_compile_conv_weights(&anywhere(weight), groups, options)))
    }
}
