//! `dense`, in blocks too, and `depthwise_broadcast`. A block diagonal is itself a strided view, so each is a copy.

use super::WeightOptions;
use super::geometry::{Geometry, round_up};
use crate::convert::IndexMap;
use crate::error::Result;
use crate::layout::Dims;

pub fn dense_shape(geometry: &Geometry) -> Dims {
    [geometry.padded_outputs, geometry.padded_channels]
        .iter()
        .chain(&geometry.kernel)
        .map(|&extent| extent as i64)
        .collect()
}

pub fn broadcast_shape(geometry: &Geometry) -> Result<Dims> {
    let [rows, cols] = geometry.kernel_2d();
    let length = round_up((rows * cols).checked_mul(geometry.repeats), 1)?;
    Ok(Dims::from_slice(&[geometry.padded_outputs as i64, length as i64, 1, 1]))
}

pub fn mirrored(filters: IndexMap, options: &WeightOptions) -> IndexMap {
    (3..filters.axes.len()).filter(|_| options.mirrors()).fold(filters, IndexMap::flip)
}

pub fn dense(
    filters: IndexMap,
    result: IndexMap,
    geometry: &Geometry,
    options: &WeightOptions,
    mut copy: impl FnMut([IndexMap; 2]) -> Result<()>,
) -> Result<()> {
    let Geometry { groups, merged, group_channels, .. } = *geometry;
    // [remaining groups, groups merged into each, outputs, channels, kernel…]
    let by_group = if result.axes.len() == filters.axes.len() {
        result.split(1, merged, geometry.group_outputs)
    } else {
        geometry.by_group(result).split(0, groups / merged, merged)
    };
    let mut diagonal = by_group.narrow(3, 0, group_channels);
    diagonal.axes[1].step = diagonal.axes[1].step + diagonal.axes[3].step * group_channels;
    let filters = mirrored(filters, options).split(0, groups / merged, merged);
    if geometry.outputs.len() == groups * geometry.group_outputs {
        return copy([filters, diagonal]);
    }
    // Only a full merge is ever sliced, so dimension 1 numbers all the groups.
    boxes([filters, diagonal], 1, geometry).try_for_each(copy)
}

pub fn broadcast(
    filters: IndexMap,
    mut result: IndexMap,
    geometry: &Geometry,
    options: &WeightOptions,
    copy: impl FnMut([IndexMap; 2]) -> Result<()>,
) -> Result<()> {
    let (repeats, [rows, cols]) = (geometry.repeats, geometry.kernel_2d());
    let mut filters = mirrored(filters, options);
    if geometry.kernel.len() == 2 {
        filters.axes.remove(2); // The single channel; for a 1-D kernel it stands in for the single row.
    }
    result.axes.truncate(2);
    let result = geometry.by_group(result.split(1, rows * cols, repeats).split(1, rows, cols));
    boxes([filters.repeat(4, repeats), result], 0, geometry).try_for_each(copy)
}

/// The outputs at hand, in maps whose groups are at `dim`, and their outputs next.
fn boxes(maps: [IndexMap; 2], dim: usize, geometry: &Geometry) -> impl Iterator<Item = [IndexMap; 2]> {
    geometry.boxes().map(move |(groups, outputs)| {
        let cut =
            |map: IndexMap| map.narrow(dim, groups.start, groups.len()).narrow(dim + 1, outputs.start, outputs.len());
        maps.clone().map(cut)
    })
}
