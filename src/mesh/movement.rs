//! From one tensor to shards, and back.

use super::{MeshTensor, Sharding};
use crate::convert::{Batch, Destination, Options, Piece, Plan};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure};
use crate::layout::{Desc, Element, Window};
use crate::tensor::{Tensor, TensorRef};

pub(super) fn view(tensor: &TensorRef, window: &Window) -> Result<TensorRef> {
    let mut cut = (0..window.shape.len()).filter(|&dim| window.shape[dim] != tensor.desc().shape()[dim]);
    cut.try_fold(tensor.clone(), |view, dim| view.slice(dim, window.start[dim], window.shape[dim], 1))
}

/// A seam through an encoded block would round its values again, so they move in a float that holds them exactly.
pub(super) fn exact_across<'a>(element: Element, mut windows: impl Iterator<Item = &'a Window>) -> Element {
    let extent = element.dtype().block_extent() as i64;
    let cuts_blocks =
        |window: &Window| !window.shape.contains(&0) && window.start.last().is_some_and(|col| col % extent != 0);
    match element.dtype().encoding().filter(|_| windows.any(cuts_blocks)) {
        Some(encoding) => if encoding.fits_bfloat16 { DType::BFLOAT16 } else { DType::FLOAT32 }.into(),
        None => element,
    }
}

fn copies(source: &TensorRef, windows: &[Window]) -> Result<Vec<TensorRef>> {
    let (whole, desc) = (Plan::copy(source)?, source.desc());
    let element = exact_across(desc.element_of_copy(desc.shape()), windows.iter());
    Batch::run(|batch| {
        let copy = |window: &Window| {
            let chunk = Desc::dense(element, &window.shape, desc.arrangement())?;
            batch.add(&whole.part(&window.start, chunk), Destination::Fresh)
        };
        windows.iter().map(copy).collect()
    })
}

/// One distinct part of a global tensor, which has elements.
pub struct Chunk<'a> {
    /// The first device that it belongs to.
    pub index: usize,
    pub window: Window,
    /// Any replica that this process holds.
    pub shard: Option<&'a TensorRef>,
}

pub(super) fn check_present<'a>(
    verb: &str,
    sharding: &Sharding,
    chunks: impl Iterator<Item = &'a Chunk<'a>>,
) -> Result<()> {
    let mut missing: Vec<_> = chunks.filter(|chunk| chunk.shard.is_none()).map(|chunk| chunk.index).collect();
    missing.sort_unstable();
    let listed: Vec<_> =
        missing.iter().take(32).map(|&index| format!("{index} at {:?}", sharding.mesh().coordinate(index))).collect();
    let more = if missing.len() > listed.len() { ", ..." } else { "" };
    ensure!(
        missing.is_empty(),
        Unavailable,
        "cannot {verb}: {} of the shards are missing: {}{more}",
        missing.len(),
        listed.join(", ")
    );
    Ok(())
}

impl MeshTensor {
    pub(super) fn chunks(&self, global_shape: &[i64]) -> Vec<Chunk<'_>> {
        let (sharding, mut held) = (self.sharding(), vec![None; self.shards().len()]);
        for (index, shard) in self.present() {
            held[sharding.first_replica(index)].get_or_insert(shard);
        }
        let firsts = held.into_iter().enumerate().filter(|&(index, _)| sharding.first_replica(index) == index);
        let chunks = firsts.map(|(index, shard)| Chunk { index, window: sharding.window(global_shape, index), shard });
        chunks.filter(|chunk| !chunk.window.shape.contains(&0)).collect()
    }

    /// Shards are views where the layout allows, and otherwise host copies with the same tiles.
    pub fn distribute(tensor: &TensorRef, sharding: Sharding) -> Result<Self> {
        let shape = tensor.desc().shape();
        sharding.check_global()?;
        sharding.check_rank(shape.len())?;
        let devices = 0..sharding.mesh().device_count();
        let firsts = devices.clone().filter(|&index| sharding.first_replica(index) == index);
        let (firsts, windows): (Vec<_>, Vec<_>) = firsts.map(|index| (index, sharding.window(shape, index))).unzip();
        // An empty view may not show which dimension its blocks lie along, and shards must agree on that.
        let copied = |tensor: &TensorRef| tensor.desc().element_of_copy(tensor.desc().shape());
        let chunks = match windows.iter().map(|window| view(tensor, window)).collect::<Result<Vec<_>>>() {
            Ok(views) if views.iter().any(|view| copied(view) != copied(tensor)) => {
                copies(&tensor.to_host()?, &windows)
            }
            Err(Error::CopyRequired(_)) => copies(&tensor.to_host()?, &windows),
            views => views,
        }?;
        let chunk = |index| firsts.binary_search(&sharding.first_replica(index)).ok().map(|at| chunks[at].clone());
        let shards = devices.map(chunk).collect();
        Self::new(sharding, shards, Some(shape))
    }

    /// The global tensor on the host. Any one replica of each chunk is enough.
    pub fn gather(&self, options: &Options, destination: Destination) -> Result<TensorRef> {
        let global = self.global_desc()?;
        let chunks = self.chunks(global.shape());
        check_present("gather", self.sharding(), chunks.iter())?;
        let shards = Tensor::sharing_downloads(chunks.iter().filter_map(|chunk| chunk.shard));
        let pieces = shards
            .into_iter()
            .zip(&chunks)
            .map(|(shard, chunk)| Ok(Piece { at: chunk.window.start.clone(), values: shard.to_host()? }));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        let from = pieces.first().map_or(self.model(), |piece| &piece.values).desc().dtype();
        let mut result = options.result(from, global.shape())?;
        if options.dtype.is_none() && result.dtype().is_encoded() {
            let element = exact_across(result.element(), chunks.iter().map(|chunk| &chunk.window));
            result = Desc::dense(element, global.shape(), options.arrangement)?;
        }
        Plan::new(pieces, result, options.rounding, options.pad_value).run(destination)
    }
}
