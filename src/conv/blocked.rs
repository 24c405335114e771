//! The layouts of tags: the dense weight, in blocks. A tag with a dimension more keeps the groups apart.

use super::geometry::Geometry;
use super::row_major::dense_shape;
use crate::error::{Result, ensure};
use crate::layout::{Dims, Tag};

/// Whether the tag has a dimension for the groups. One that does not fit the weight is refused.
pub fn has_groups(tag: &Tag, geometry: &Geometry) -> Result<bool> {
    let kernel = geometry.kernel.len();
    let is_grouped = tag.has_groups(kernel + 2);
    let grouped = ["goi", "goiw", "goihw", "goidhw"][kernel];
    let due = if is_grouped { grouped } else { &grouped[1..] };
    // An `x` is the kernel, so it follows two or three letters.
    let has_rank = if tag.blocking.has_rest() { tag.blocking.rank() <= 4 } else { tag.blocking.rank() == due.len() };
    ensure!(
        has_rank && tag.names.is_none_or(|names| names == due),
        InvalidArgument,
        "the layout {} does not fit a weight with a {kernel}-D kernel, which has the dimensions {} or {grouped}; \
         a grouped weight is given as [O, I / groups, kernel...] too",
        tag.names.map_or_else(|| Ok(tag.blocking.to_string()), |names| tag.blocking.spelt(names))?,
        &grouped[1..]
    );
    Ok(is_grouped)
}

/// `[O, C, kernel…]`, or `[groups, O / groups, C, kernel…]`.
pub fn shape(tag: &Tag, geometry: &Geometry) -> Result<Dims> {
    let mut shape = dense_shape(geometry);
    if has_groups(tag, geometry)? {
        let groups = (geometry.groups / geometry.merged) as i64;
        shape[0] /= groups;
        shape.insert(0, groups);
    }
    Ok(shape)
}
