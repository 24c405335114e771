//! From one tensor to shards, and back.

use super::{MeshTensor, Sharding, Window};
use crate::convert::{Batch, Destination, Options, Region, Rounding};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure};
use crate::layout::{Desc, FACE};
use crate::tensor::Tensor;
use std::sync::Arc;

fn within(region: Region, window: &Window) -> Region {
    let bounds = window.start.iter().zip(&window.shape).enumerate();
    bounds.fold(region, |region, (dim, (&start, &len))| region.narrow(dim, start as usize, len as usize))
}

fn view(tensor: &Arc<Tensor>, window: &Window) -> Result<Arc<Tensor>> {
    let mut cut = (0..window.shape.len()).filter(|&dim| window.shape[dim] != tensor.desc().shape()[dim]);
    cut.try_fold(tensor.clone(), |view, dim| view.slice(dim, window.start[dim], window.shape[dim], 1))
}

fn copies(source: &Arc<Tensor>, windows: &[Window]) -> Result<Vec<Arc<Tensor>>> {
    // A cut through a shared exponent would round the values again. bfloat16 holds them all exactly.
    let cuts_blocks =
        |window: &Window| !window.shape.contains(&0) && window.start.last().is_some_and(|col| col % FACE as i64 != 0);
    let desc = source.desc();
    let widen = desc.dtype().is_block_float() && windows.iter().any(cuts_blocks);
    let element = if widen { DType::BFLOAT16.into() } else { desc.element() };
    Batch::run_one(|batch| {
        let copy = |window: &Window| {
            let target = Destination::Fresh.provide(Desc::dense(element, &window.shape, desc.arrangement())?)?;
            batch.connect(source, &[], &target, Rounding::default())?;
            batch.fill(&within(Region::of(source), window), &target.tensor, Rounding::default(), 0.0)?;
            Ok(target.tensor)
        };
        windows.iter().map(copy).collect()
    })
}

impl MeshTensor {
    /// Shards are views where the layout allows, and otherwise host copies with the same tiles.
    pub fn distribute(tensor: &Arc<Tensor>, sharding: Sharding) -> Result<Self> {
        let shape = tensor.desc().shape();
        sharding.check_global()?;
        sharding.check_rank(shape.len())?;
        let devices = 0..sharding.mesh().device_count();
        let firsts = devices.clone().filter(|&index| sharding.first_replica(index) == index);
        let (firsts, windows): (Vec<_>, Vec<_>) = firsts.map(|index| (index, sharding.window(shape, index))).unzip();
        let chunks = match windows.iter().map(|window| view(tensor, window)).collect() {
            Err(Error::CopyRequired(_)) => copies(&tensor.to_host()?, &windows),
            views => views,
        }?;
        let chunk = |index| firsts.binary_search(&sharding.first_replica(index)).ok().map(|at| chunks[at].clone());
        let shards = devices.map(chunk).collect();
        Self::new(sharding, shards, Some(shape))
    }

    /// The global tensor, row-major on the host. Any one replica of each chunk is enough.
    pub fn gather(&self, options: &Options, destination: Destination) -> Result<Arc<Tensor>> {
        let (sharding, global) = (self.sharding(), self.global_desc()?);
        ensure!(
            options.arrangement == crate::layout::Arrangement::RowMajor,
            Unsupported,
            "gather gives row-major tensors; convert the result to tiles"
        );
        let mut chunks = vec![None; self.shards().len()];
        for (index, shard) in self.present() {
            chunks[sharding.first_replica(index)].get_or_insert(shard);
        }
        let windows = (0..chunks.len()).filter(|&index| sharding.first_replica(index) == index);
        let windows = windows.map(|index| (index, sharding.window(global.shape(), index)));
        let windows: Vec<_> = windows.filter(|(_, window)| !window.shape.contains(&0)).collect();

        let missing: Vec<_> =
            windows.iter().filter(|(index, _)| chunks[*index].is_none()).map(|(index, _)| *index).collect();
        let listed: Vec<_> = missing
            .iter()
            .take(32)
            .map(|&index| format!("{index} at {:?}", sharding.mesh().coordinate(index)))
            .collect();
        let more = if missing.len() > listed.len() { ", ..." } else { "" };
        ensure!(
            missing.is_empty(),
            Unavailable,
            "cannot gather: {} of the shards are missing: {}{more}",
            missing.len(),
            listed.join(", ")
        );

        let sources =
            windows.iter().filter_map(|(index, _)| chunks[*index]).map(Tensor::to_host).collect::<Result<Vec<_>>>()?;
        let dtype = sources.first().unwrap_or(self.model()).desc().dtype();
        let (target, mut batch) = (destination.provide(options.result(dtype, global.shape())?)?, Batch::default());
        for (source, (_, window)) in sources.iter().zip(&windows) {
            batch.connect(source, &window.start, &target, options.rounding)?;
            batch.copy(&Region::of(source), &within(Region::of(&target.tensor), window), options.rounding)?;
        }
        batch.run()?;
        Ok(target.tensor)
    }
}
