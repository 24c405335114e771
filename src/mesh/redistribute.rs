//! From one sharding to another, without the global tensor in between.

use super::movement::{check_present, exact_across, view};
use super::{MeshTensor, Sharding};
use crate::convert::{Batch, Destination, Piece, Plan, Rounding};
use crate::error::{Error, Result};
use crate::layout::{Desc, Element, Window};
use crate::tensor::Tensor;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A shard, and its place in the global tensor.
type Source<'a> = (&'a Window, &'a Arc<Tensor>);

impl MeshTensor {
    /// The same values under another sharding, for the devices with these ids, or for all. The new shards are views if
    /// each lies within one old shard and the layout allows, and otherwise host copies with the same tiles.
    pub fn redistribute(&self, sharding: Sharding, device_ids: Option<&[i32]>) -> Result<Self> {
        let global = self.global_desc()?;
        let shape = global.shape();
        sharding.check_global()?;
        sharding.check_rank(shape.len())?;
        let held = sharding.mesh().indices_of(device_ids.unwrap_or(sharding.mesh().device_ids()))?;
        let firsts = Vec::from_iter(held.iter().map(|&index| sharding.first_replica(index)).collect::<BTreeSet<_>>());
        let windows: Vec<_> = firsts.iter().map(|&index| sharding.window(shape, index)).collect();

        let mut chunks = self.chunks(shape);
        chunks.retain(|chunk| windows.iter().any(|window| window.overlap(&chunk.window).is_some()));
        check_present("distribute", self.sharding(), &chunks)?;
        let sources: Vec<_> = chunks.iter().filter_map(|chunk| Some((&chunk.window, chunk.shard?))).collect();

        let stored = self.model().host_desc()?;
        let element = exact_between(stored.element(), shape, [self.sharding(), &sharding]);
        let views = if element == stored.element() { views(&sources, &windows, &global)? } else { None };
        let made = match views {
            Some(views) => views,
            None => copies(&sources, &windows, Desc::dense(element, shape, stored.arrangement())?)?,
        };
        let mut shards = vec![None; sharding.mesh().device_count()];
        for index in held {
            shards[index] = firsts.binary_search(&sharding.first_replica(index)).ok().map(|at| made[at].clone());
        }
        Self::new(sharding, shards, Some(shape))
    }
}

/// Looks at every device's shard, so that processes which hold different ones choose the same.
fn exact_between(element: Element, shape: &[i64], shardings: [&Sharding; 2]) -> Element {
    let [old, new] = shardings
        .map(|sharding| Vec::from_iter((0..sharding.mesh().device_count()).map(|index| sharding.window(shape, index))));
    let seams = |windows: &[Window]| BTreeSet::from_iter(windows.iter().map(|window| window.start.last().copied()));
    if seams(&old) == seams(&new) { element } else { exact_across(element, old.iter().chain(&new)) }
}

/// `None` unless every window has a view.
fn views(sources: &[Source], windows: &[Window], global: &Desc) -> Result<Option<Vec<Arc<Tensor>>>> {
    let of = |window: &Window| {
        if window.shape.contains(&0) {
            return Tensor::zeros(global.with_shape(&window.shape)?).map(Some);
        }
        let holder = sources.iter().find(|(place, _)| place.overlap(window).as_ref() == Some(window));
        match holder.map(|(place, shard)| view(shard, &window.seen_from(place))).transpose() {
            Err(Error::CopyRequired(_)) => Ok(None),
            view => view,
        }
    };
    windows.iter().map(of).collect()
}

fn copies(sources: &[Source], windows: &[Window], global: Desc) -> Result<Vec<Arc<Tensor>>> {
    let shards = Tensor::sharing_downloads(sources.iter().map(|&(_, shard)| shard));
    let piece =
        |(shard, (place, _)): (&Arc<Tensor>, &Source)| Ok(Piece { at: place.start.clone(), values: shard.to_host()? });
    let pieces: Vec<_> = shards.iter().zip(sources).map(piece).collect::<Result<_>>()?;
    let whole = Plan::new(pieces, global.clone(), Rounding::default(), 0.0);
    Batch::run(|batch| {
        let copy = |window: &Window| {
            batch.add(&whole.part(&window.start, global.with_shape(&window.shape)?), Destination::Fresh)
        };
        windows.iter().map(copy).collect()
    })
}
