//! oneDNN's and XLA's layouts: the dense weight, in blocks. A tag with a dimension more keeps the groups apart.

use super::geometry::Geometry;
use super::options::WeightLayout;
use super::row_major::dense_shape;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tag};

/// `[O, C, kernel…]`, or `[groups, O / groups, C, kernel…]`.
pub fn shape(tag: &Tag, geometry: &Geometry) -> Result<Dims> {
    let (mut shape, kernel) = (dense_shape(geometry), geometry.kernel.len());
    let is_grouped = WeightLayout::Blocked(*tag).has_groups(shape.len());
    let grouped = ["goiw", "goihw", "goidhw"][kernel - 1];
    let due = if is_grouped { grouped } else { &grouped[1..] };
    ensure!(
        tag.blocking.rank() == due.len() && tag.names.is_none_or(|names| names == due),
        InvalidArgument,
        "the layout {} does not fit a weight with a {kernel}-D kernel, which has the dimensions {} or {grouped}; \
         a grouped weight is given as [O, I / groups, kernel...] too",
        tag.names.map_or_else(|| Ok(tag.blocking.to_string()), |names| tag.blocking.spelt(names))?,
        &grouped[1..]
    );
    if is_grouped {
        let groups = (geometry.groups / geometry.merged) as i64;
        shape[0] /= groups;
        shape.insert(0, groups);
    }
    Ok(shape)
}
