//! From one sharding to another, without the global tensor in between.

use super::movement::{Chunk, check_present, exact_across, view};
use super::{MeshTensor, Sharding};
use crate::convert::{Batch, Destination, Piece, Plan, Rounding};
use crate::error::{Error, Result};
use crate::layout::{Desc, Element, Window};
use crate::tensor::{Tensor, TensorRef};
use std::collections::{BTreeMap, BTreeSet};

/// The old shards that are needed, with their windows in the global tensor, by the numbers of their chunks.
type Sources<'a> = BTreeMap<usize, (&'a Window, &'a TensorRef)>;

/// The numbers of the chunks that have some of a new shard, and its window.
type Target = (Vec<usize>, Window);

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
        chunks.sort_unstable_by(|a, b| a.window.start.cmp(&b.window.start));
        let targets: Vec<_> = windows.into_iter().map(|window| (overlapping(&chunks, &window), window)).collect();
        let needed: BTreeSet<_> = targets.iter().flat_map(|(places, _)| places).copied().collect();
        check_present("distribute", self.sharding(), needed.iter().map(|&place| &chunks[place]))?;
        let sources: Sources =
            needed.iter().filter_map(|&place| Some((place, (&chunks[place].window, chunks[place].shard?)))).collect();

        let stored = self.model().host_desc()?;
        let element = exact_between(stored.element_of_copy(stored.shape()), shape, [self.sharding(), &sharding]);
        let views = if element == stored.element() { views(&sources, &targets, &global)? } else { None };
        let made = match views {
            Some(views) => views,
            None => copies(&sources, &targets, Desc::dense(element, shape, stored.arrangement())?)?,
        };
        let mut shards = vec![None; sharding.mesh().device_count()];
        for index in held {
            shards[index] = firsts.binary_search(&sharding.first_replica(index)).ok().map(|at| made[at].clone());
        }
        Self::new(sharding, shards, Some(shape))
    }
}

/// The numbers of the chunks that have some of a window. Chunks form a grid, and are sorted by their starts.
fn overlapping(chunks: &[Chunk], window: &Window) -> Vec<usize> {
    let mut groups = Vec::from_iter((!window.shape.contains(&0)).then_some(0..chunks.len()));
    for (dim, (&start, &len)) in window.start.iter().zip(&window.shape).enumerate() {
        for group in std::mem::take(&mut groups) {
            let first_past = |index: i64| {
                let ends_before = |chunk: &Chunk| chunk.window.start[dim] + chunk.window.shape[dim] <= index;
                group.start + chunks[group.clone()].partition_point(ends_before)
            };
            let mut index = start;
            while index < start + len {
                let first = first_past(index);
                index = chunks[first].window.start[dim] + chunks[first].window.shape[dim];
                groups.push(first..first_past(index));
            }
        }
    }
    groups.into_iter().flatten().collect()
}

/// Looks at every device's shard, so that processes which hold different ones choose the same.
fn exact_between(element: Element, shape: &[i64], shardings: [&Sharding; 2]) -> Element {
    let [old, new] = shardings
        .map(|sharding| Vec::from_iter((0..sharding.mesh().device_count()).map(|index| sharding.window(shape, index))));
    let seams = |windows: &[Window]| BTreeSet::from_iter(windows.iter().map(|window| window.start.last().copied()));
    if seams(&old) == seams(&new) { element } else { exact_across(element, old.iter().chain(&new)) }
}

/// `None` unless every window has a view.
fn views(sources: &Sources, targets: &[Target], global: &Desc) -> Result<Option<Vec<TensorRef>>> {
    let of = |(chunks, window): &Target| {
        if window.shape.contains(&0) {
            return Tensor::zeros(global.with_shape(&window.shape)?).map(Some);
        }
        let holder = if let [only] = chunks[..] { Some(sources[&only]) } else { None };
        match holder.map(|(place, shard)| view(shard, &window.seen_from(place))).transpose() {
            Err(Error::CopyRequired(_)) => Ok(None),
            view => view,
        }
    };
    targets.iter().map(of).collect()
}

fn copies(sources: &Sources, targets: &[Target], global: Desc) -> Result<Vec<TensorRef>> {
    let mut pieces = BTreeMap::new();
    for (shard, (chunk, (place, _))) in Tensor::sharing_downloads(sources.values().map(|it| it.1)).iter().zip(sources) {
        pieces.insert(chunk, Piece { at: place.start.clone(), values: shard.to_host()? });
    }
    Batch::run(|batch| {
        let copy = |(chunks, window): &Target| {
            let whole =
                Plan::new(chunks.iter().map(|chunk| pieces[chunk].clone()), global.clone(), Rounding::default(), 0.0);
            batch.add(&whole.part(&window.start, global.with_shape(&window.shape)?), Destination::Fresh)
        };
        targets.iter().map(copy).collect()
    })
}
