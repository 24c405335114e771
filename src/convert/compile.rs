//! Compiles a conversion: arithmetic only.

use super::memory::{Region, pad_bits};
use super::options::{Options, Rounding};
use super::program::{Coverage, Program, Request, Source};
use super::schedule::Scheduler;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::cast::Cast;
use crate::layout::{Blocking, Desc, Dims, Layout};

/// A source's values in a result of a given description.
#[derive(Clone, PartialEq)]
pub struct Conversion {
    pub result: Desc,
    pub rounding: Rounding,
    /// The pad value, as bits, since 0 and -0 give other bytes.
    pub pad_bits: u64,
    /// Blocks that are copied as they are keep their padding. A conversion writes it, since oneDNN relies on its zeros.
    pub is_copy: bool,
    /// For a source that is not just the result's elements, the index in the result of its first one, which may lie
    /// outside. Only what both have is moved. In tiles, that must start at a tile's corner.
    pub at: Option<Dims>,
    /// Whether the source pads a blocked result. Of several, one does.
    pub pads_blocks: bool,
}

impl Request for Options {
    fn compile(&self, source: Source) -> Result<Program> {
        let result = self.result(source.desc.dtype(), source.desc.shape())?;
        Conversion::new(result, self.rounding, self.pad_value).compile(source)
    }
}

impl Request for Conversion {
    fn compile(&self, source: Source) -> Result<Program> {
        let coverage = if self.at.is_none() { Coverage::Whole } else { Coverage::Part };
        Program::new(source, self.result.clone(), self.rounding, coverage, &|source, result, scheduler| {
            self.schedule(source, result, scheduler)
        })
    }
}

impl Conversion {
    pub fn new(result: Desc, rounding: Rounding, pad_value: f64) -> Self {
        Self { result, rounding, pad_bits: pad_value.to_bits(), is_copy: false, at: None, pads_blocks: true }
    }

    /// Whether a source that is laid out as the result is may be copied byte for byte.
    pub fn may_keep_bytes(&self) -> bool {
        let result = &self.result;
        let pads = matches!(result.layout(), Layout::Blocked(_)) && result.padded_shape() != result.shape();
        self.at.is_none() && (self.is_copy || !pads) && (result.is_strided() || self.pad_bits == 0)
    }

    /// Whether a value of such a source may not fit, and so fail the conversion.
    pub fn checks_range(&self, source: &Desc) -> bool {
        Cast::can_overflow(source.dtype().decoded(), self.result.dtype().decoded()) && !self.rounding.saturate
    }

    /// Whether boxes of such a source, cut at the edges of tiles, can be converted one at a time.
    pub fn takes_slabs(&self, source: &Desc) -> bool {
        let has_windows = match self.result.layout() {
            Layout::Strided(_) => !self.result.element().is_packed(),
            Layout::Tiled { padded, .. } => padded.len() == source.rank(),
            Layout::Blocked(_) => false,
        };
        has_windows && !self.checks_range(source)
    }

    /// For the box of the source that starts at this index.
    pub fn of_slab(&self, start: &[i64]) -> Self {
        let at = start.iter().enumerate().map(|(dim, start)| start + self.at.as_ref().map_or(0, |at| at[dim]));
        Self { at: Some(at.collect()), ..self.clone() }
    }

    fn schedule(&self, source: &Desc, result: &Desc, scheduler: &mut Scheduler) -> Result<()> {
        if !result.is_strided() && source == result && source.is_dense() && self.may_keep_bytes() {
            let bytes = Region::new(&Desc::row_major(DType::UINT8, &[result.byte_size() as i64])?);
            return scheduler.copy(bytes.clone(), bytes);
        }
        let mut padded = Dims::from_slice(result.padded_shape());
        let (mut from, mut to) = (Region::with_rank(source, padded.len()), Region::with_rank(result, padded.len()));
        if result.count() == 0 {
            // There may still be padding, for which nothing is read.
            from = Region::with_rank(&repeated(source, result.shape())?, padded.len());
        } else if let Some(at) = &self.at {
            for (dim, padded) in padded.iter_mut().enumerate() {
                let at = (dim + at.len()).checked_sub(to.map().axes.len()).map_or(0, |dim| at[dim]);
                let [own, len] = [&from, &to].map(|region| region.map().axes[dim].len as i64);
                let (start, end) = (at.clamp(0, len), (at + own).clamp(0, len));
                from.narrow(dim, (start - at).clamp(0, own), end - start);
                to.narrow(dim, start, end - start);
                *padded = if end == len { *padded } else { end } - start;
            }
        }
        match result.layout() {
            Layout::Tiled { .. } => scheduler.tilize(from, to, &padded, f64::from_bits(self.pad_bits)),
            Layout::Blocked(blocked) if self.pads_blocks => {
                self.pad(result, blocked.blocking, scheduler).and_then(|()| scheduler.copy(from, to))
            }
            Layout::Strided(_) | Layout::Blocked(_) => scheduler.copy(from, to),
        }
    }

    /// For each dimension, fills the box at its end that no earlier one has. Tiles are padded as they are written.
    fn pad(&self, result: &Desc, blocking: Blocking, scheduler: &mut Scheduler) -> Result<()> {
        let (shape, padded) = (result.shape(), result.padded_shape());
        let mut bits = pad_bits(result.dtype(), f64::from_bits(self.pad_bits), self.rounding)?.to_vec();
        bits.resize(result.dtype().whole_bytes().max(bits.len()), 0);
        scheduler.constant = Some(bits.into());
        let mut rest = [Region::new(&repeated(result, padded)?), Region::with_padding(result)];
        for dim in (0..shape.len()).filter(|&dim| shape[dim] < padded[dim]) {
            // The padding of a ragged block lies in short runs, so the whole block is filled.
            let (mut past, start) = (rest.clone(), shape[dim] - shape[dim] % blocking.side(dim));
            past.iter_mut().for_each(|region| region.narrow(dim, start, padded[dim] - start));
            rest.iter_mut().for_each(|region| region.narrow(dim, 0, start));
            let [from, to] = past;
            scheduler.copy(from, to)?;
        }
        scheduler.constant = None;
        Ok(())
    }
}

/// One element such as `like` has, all over a shape.
fn repeated(like: &Desc, shape: &[i64]) -> Result<Desc> {
    let element = if like.dtype().is_encoded() { like.dtype().decoded().into() } else { like.element() };
    Desc::strided(element, shape, &Dims::from_elem(0, shape.len()))
}
