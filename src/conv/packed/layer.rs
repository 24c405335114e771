//! One weight's packing: its request, which is the key of the cache, and its vectors, which are no part of that.

use super::format::Format;
use super::job;
use super::packing::Packing;
use super::places::Places;
use super::vectors::{Entered, Vector};
use crate::conv::geometry::Geometry;
use crate::conv::{WeightOptions, row_major};
use crate::convert::{Coverage, Program, Region, Request, Source};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use smallvec::SmallVec;

#[derive(Clone, PartialEq)]
pub struct Packer {
    groups: i64,
    options: WeightOptions,
    format: Format,
}

impl Request for Packer {
    fn compile(&self, source: Source) -> Result<Program> {
        let Self { groups, options, format } = self;
        let geometry = Geometry::of_packed(source.desc.shape(), *groups, options)?;
        let places = Places::new(&geometry, format)?;
        Program::new(source, places.result(format)?, options.rounding, Coverage::Whole, &|source, _, scheduler| {
            let weight = Region::new(source);
            let filters = row_major::mirrored(geometry.filters(weight.map().clone(), options), options);
            job::schedule(scheduler, &weight, &filters, &places, format)
        })
    }
}

pub struct Layer {
    pub request: Packer,
    pub places: Places,
    source: DType,
    vectors: SmallVec<[Vector; 2]>,
}

impl Layer {
    pub fn new(source: DType, shape: &[i64], groups: i64, options: &WeightOptions, packing: &Packing) -> Result<Self> {
        options.check()?;
        let geometry = Geometry::of_packed(shape, groups, options)?;
        let (format, vectors) = packing.resolve(source, &geometry, options)?;
        let places = Places::new(&geometry, &format)?;
        Ok(Self { request: Packer { groups, options: *options, format }, places, source, vectors })
    }

    pub fn has_vectors(&self) -> bool {
        !self.vectors.is_empty()
    }

    fn check_vectors(&self, outputs: usize) -> Result<()> {
        self.vectors.iter().try_for_each(|vector| vector.check(&self.request.format, self.source, outputs))
    }

    pub fn describe(&self) -> Result<Desc> {
        self.check_vectors(self.places.outputs())?;
        self.places.result(&self.request.format)
    }

    /// `outputs` is more than the layer's own if that is a shard.
    pub fn read_vectors(&self, outputs: usize, packing: &Packing) -> Result<SmallVec<[Entered; 2]>> {
        let Packer { options, format, .. } = &self.request;
        let needs_scale = options.layout.is_xnnpack() && format.dtype == DType::INT8;
        ensure!(
            !needs_scale || packing.scale.is_some(),
            InvalidArgument,
            "scale is missing; XNNPACK's int8 panels hold one for each output channel"
        );
        self.check_vectors(outputs)?;
        self.vectors.iter().map(|vector| vector.read(format, options.rounding)).collect()
    }
}
