use crate::{Desc, MeshTensor, Result, Tensor};
use std::ffi::c_void;
use tenport_sys::*;

pub type ConvOptions = tenport_conv_options_t;
pub type ConvLayer = tenport_conv_layer_t;
pub type ConvConfig = tenport_conv_config_t;
pub type Chip = tenport_chip_t;

plain_structs!(ConvLayer, ConvConfig, Chip);
argument!(|options: &ConvOptions| -> *const ConvOptions {
    assert!(options.struct_size == size_of::<ConvOptions>(), "struct_size must stay as `default()` sets it");
    assert!(options.packing.is_null(), "packing must stay null; call the methods of a `Packing`");
    options
});

/// How a convolution's weight or bias is to be laid out.
#[derive(Clone, Copy, Debug)]
pub struct Preparation {
    /// The weight's. `None` prepares a bias.
    pub groups: Option<i64>,
    pub options: ConvOptions,
}

impl Preparation {
    /// What ttnn's convolution expects on that chip, with ttnn's logical shape for the result.
    pub fn plan(is_bias: bool, layer: &ConvLayer, config: &ConvConfig, chip: &Chip) -> Result<(Self, [i64; 4])> {
        let plan = if is_bias { tenport_conv_plan_bias } else { tenport_conv_plan_weights };
        let (mut options, mut shape) = (ConvOptions::default(), [0; 4]);
        call!(plan(layer, config, chip, &raw mut options, shape.as_mut_ptr()))?;
        Ok((Self { groups: (!is_bias).then_some(layer.groups.max(1)), options }, shape))
    }

    pub fn describe(&self, source: &Desc) -> Result<Desc> {
        match self.groups {
            Some(groups) => make!(tenport_conv_describe_weights(source, groups, &self.options)),
            None => make!(tenport_conv_describe_bias(source, &self.options)),
        }
    }

    pub fn prepare(&self, source: &Tensor) -> Result<Tensor> {
        match self.groups {
            Some(groups) => make!(tenport_conv_prepare_weights(source, groups, &self.options)),
            None => make!(tenport_conv_prepare_bias(source, &self.options)),
        }
    }

    /// Writes the bytes of [`Self::prepare`]'s result.
    pub fn prepare_into(&self, source: &Tensor, buffer: &mut [u8]) -> Result<()> {
        let (start, size) = (buffer.as_mut_ptr().cast::<c_void>(), buffer.len());
        match self.groups {
            Some(groups) => call!(tenport_conv_prepare_weights_into(source, groups, &self.options, start, size)),
            None => call!(tenport_conv_prepare_bias_into(source, &self.options, start, size)),
        }
    }

    pub fn prepare_mesh(&self, source: &MeshTensor) -> Result<MeshTensor> {
        match self.groups {
            Some(groups) => make!(tenport_conv_prepare_mesh_weights(source, groups, &self.options)),
            None => make!(tenport_conv_prepare_mesh_bias(source, &self.options)),
        }
    }
}

impl Desc {
    methods! {
        /// The smallest merge of this weight's groups that fills whole tiles, or 1 if there is none.
        pub fn pick_target_groups(groups: i64, options: &ConvOptions) -> Result<i64> =
            make tenport_conv_pick_target_groups(groups, options);
    }
}
