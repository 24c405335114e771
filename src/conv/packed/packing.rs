//! What a caller asks for, and XNNPACK's and oneDNN's formats in the general terms.

use super::format::{Field, Format, Place};
use super::vectors::{Name, Vector};
use crate::conv::geometry::Geometry;
use crate::conv::{WeightLayout, WeightOptions, blocked};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Blocking, Dims, InnerBlock, Tag};
use crate::tensor::TensorRef;
use smallvec::SmallVec;

/// The fields of `tenport_packing_t`.
#[derive(Default)]
pub struct Packing {
    pub fields: Vec<(Field, Option<TensorRef>)>,
    pub panel_outputs: Option<usize>,
    pub panel_inputs: Option<usize>,
    pub panel_rotation: Option<usize>,
    pub panel_taps: Option<usize>,
    pub bias: Option<TensorRef>,
    pub scale: Option<TensorRef>,
    pub input_zero_point: i32,
    pub compensates_sign: bool,
    pub compensates_zero_point: bool,
    pub scale_adjust: Option<f64>,
}

type Vectors = SmallVec<[Vector; 2]>;

impl Packing {
    /// The format of a weight of this dtype, and the vectors that go into its fields.
    pub(super) fn resolve(
        &self,
        source: DType,
        geometry: &Geometry,
        options: &WeightOptions,
    ) -> Result<(Format, Vectors)> {
        let dtype = options.dtype.unwrap_or(source.decoded());
        ensure!(
            !options.layout.is_xnnpack() || [DType::FLOAT32, DType::FLOAT16, DType::INT8].contains(&dtype),
            Unsupported,
            "the weights would be {dtype}, but XNNPACK's are float32, float16 or int8; give one of those as dtype"
        );
        self.check(options.layout, dtype)?;
        let resolved = match options.layout {
            WeightLayout::Blocked(tag) => self.beside_tag(&tag, dtype, geometry),
            layout => self.for_xnnpack(layout == WeightLayout::XnnpackDepthwise, dtype, geometry),
        }?;
        resolved.0.check(source).map(|()| resolved)
    }

    /// An option that the format would ignore is refused: its user expects other bytes.
    fn check(&self, layout: WeightLayout, dtype: DType) -> Result<()> {
        let (has_tag, name) = (matches!(layout, WeightLayout::Blocked(_)), layout.name());
        let (is_xnnpack, is_depthwise) = (layout.is_xnnpack(), layout == WeightLayout::XnnpackDepthwise);
        let compensates = self.compensates_sign || self.compensates_zero_point;
        let counts = [
            ("panel_outputs", self.panel_outputs, is_xnnpack),
            ("panel_inputs", self.panel_inputs.filter(|&count| count > 1), layout == WeightLayout::Xnnpack),
            (
                "panel_rotation",
                self.panel_rotation.filter(|&count| count > 1),
                has_tag || layout == WeightLayout::Xnnpack,
            ),
            ("panel_taps", self.panel_taps, has_tag || is_depthwise),
        ];
        let others = [
            ("fields", !self.fields.is_empty(), has_tag),
            ("bias", self.bias.is_some(), is_xnnpack),
            ("scale", self.scale.is_some(), is_xnnpack),
            ("input_zero_point", self.input_zero_point != 0, is_xnnpack),
            ("compensation", compensates, has_tag),
            ("scale_adjust", self.scale_adjust.is_some_and(|factor| factor != 1.0), has_tag),
            ("packing", true, has_tag || is_xnnpack),
        ];
        for (option, is_set, applies) in counts.map(|it| (it.0, it.1.is_some(), it.2)).into_iter().chain(others) {
            ensure!(applies || !is_set, InvalidArgument, "{option} is set, but the {name} layout has no use for it");
        }
        for (option, count) in counts.map(|it| (it.0, it.1.unwrap_or(1))) {
            ensure!(count <= 1 << 16, InvalidArgument, "{option} is {count}; it must be 1 to 65536");
        }
        let for_int8 = [
            ("scale", self.scale.is_some()),
            ("input_zero_point", self.input_zero_point != 0),
            ("compensation", compensates),
        ];
        for (option, is_set) in for_int8 {
            ensure!(
                !is_set || dtype == DType::INT8,
                InvalidArgument,
                "{option} is set, which needs int8 weights, not {dtype}"
            );
        }
        Ok(())
    }

    /// The caller's own fields, and then oneDNN's.
    fn beside_tag(&self, tag: &Tag, dtype: DType, geometry: &Geometry) -> Result<(Format, Vectors)> {
        let has_groups = blocked::has_groups(tag, geometry)?;
        let blocking = tag.blocking.for_rank(usize::from(has_groups) + 2 + geometry.kernel.len())?;
        ensure!(
            geometry.merged == 1 && (has_groups || geometry.groups == 1),
            Unsupported,
            "packed weights keep their {} groups apart, so they need a tag with a dimension for the groups, such as \
             gOIhw4i16o4i, and no target_groups",
            geometry.groups
        );
        let by_default = if self.compensates_sign && saturates_int8_pairs() { 0.5 } else { 1.0 };
        let scale_adjust = self.scale_adjust.unwrap_or(by_default);
        ensure!(
            [0.5, 1.0].contains(&scale_adjust),
            InvalidArgument,
            "scale_adjust is {scale_adjust}; it must be 1 or 0.5"
        );

        let compensations = [(self.compensates_sign, -128), (self.compensates_zero_point, -1)];
        let compensations = compensations.into_iter().filter(|it| it.0);
        let compensations = compensations.map(|it| Field { place: Place::End, dtype: DType::INT32, sum_factor: it.1 });
        let format = Format {
            dtype,
            blocking: if has_groups { blocking } else { with_groups(&blocking)? },
            fields: self.fields.iter().map(|it| it.0).chain(compensations).collect(),
            taps: self.panel_taps,
            rotation: self.panel_rotation.unwrap_or(1),
            halves: scale_adjust == 0.5,
        };
        let given = self.fields.iter().enumerate();
        Ok((format, given.filter_map(|(field, it)| Vector::of(&it.1, field, Name::Field(field))).collect()))
    }

    /// A panel is a bias for each output, its weights, and for int8 a scale for each output.
    fn for_xnnpack(&self, is_depthwise: bool, dtype: DType, geometry: &Geometry) -> Result<(Format, Vectors)> {
        let zero_point = self.input_zero_point;
        ensure!(
            (-128..=255).contains(&zero_point),
            InvalidArgument,
            "input_zero_point is {zero_point}; it must be -128 to 255"
        );
        let needed = || error!(InvalidArgument, "XNNPACK's layouts need panel_outputs, which is Python's panel[0]");
        let outputs = self.panel_outputs.ok_or_else(needed)?;
        let (inputs, rotation) = (self.panel_inputs.unwrap_or(1), self.panel_rotation.unwrap_or(1));
        for (option, count) in [("panel_inputs", inputs), ("panel_rotation", rotation)] {
            ensure!(count.is_power_of_two(), InvalidArgument, "{option} is {count}; XNNPACK's is a power of two");
        }
        ensure!(
            rotation <= outputs,
            InvalidArgument,
            "panel_rotation is {rotation}, but a panel has only {outputs} outputs"
        );

        let Geometry { group_outputs, group_channels, .. } = *geometry;
        let (kernel, block) =
            (3..3 + geometry.kernel.len() as i64, |dim, len| InnerBlock { dim, len: len as i32, step: 0 });
        let blocking = if is_depthwise {
            ensure!(
                group_outputs <= 1 && group_channels == 1 && geometry.kernel.len() < 3,
                InvalidArgument,
                "xnnpack_depthwise needs 1 input and 1 output channel a group and at most a 2-D kernel, but the weight \
                 has {group_channels} and {group_outputs} and {:?}; XNNPACK runs such a layer from the xnnpack layout",
                geometry.kernel
            );
            Blocking::new(&(0..3).chain(kernel.rev()).collect::<Dims>(), &[block(0, outputs)])
        } else {
            let blocks = [block(2, rotation), block(1, outputs), block(2, inputs)];
            Blocking::new(&(0..2).chain(kernel).chain([2]).collect::<Dims>(), &blocks)
        }?;
        let is_int8 = dtype == DType::INT8;
        let bias =
            Field { place: Place::Head, dtype: if is_int8 { DType::INT32 } else { dtype }, sum_factor: -zero_point };
        let scale = is_int8.then_some(Field { place: Place::Tail, dtype: DType::FLOAT32, sum_factor: 0 });
        let fields = [bias].into_iter().chain(scale).collect();
        let vectors = [Vector::of(&self.bias, 0, Name::Bias), Vector::of(&self.scale, 1, Name::Scale)];
        let format = Format { dtype, blocking, fields, taps: self.panel_taps, rotation, halves: false };
        Ok((format, vectors.into_iter().flatten().collect()))
    }
}

/// The same layout with one group outermost.
fn with_groups(blocking: &Blocking) -> Result<Blocking> {
    let order: Dims = [0].into_iter().chain(blocking.order().map(|dim| dim as i64 + 1)).collect();
    let blocks = blocking.blocks().iter().map(|&block| InnerBlock { dim: block.dim + 1, ..block });
    Blocking::new(&order, &blocks.collect::<SmallVec<[_; 4]>>())
}

/// Without VNNI, x86 adds pairs of products in 16 bits. So oneDNN halves the weights there, and doubles its results.
fn saturates_int8_pairs() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !(is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni"));
    #[cfg(not(target_arch = "x86_64"))]
    false
}
