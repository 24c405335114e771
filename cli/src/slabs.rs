//! Reads a tensor of any size a little at a time.

use anyhow::Result;
use tenport::sys::*;
use tenport::{Desc, Tensor};

/// Few enough to be still in the cache when they are counted.
const SLAB_ELEMENTS: i64 = 1 << 17;

type Visit<'a> = &'a mut dyn FnMut(&Tensor) -> Result<()>;

pub fn for_each_slab(tensor: &Tensor, visit: Visit) -> Result<()> {
    let desc = tensor.describe()?;
    match desc.layout {
        _ if desc.element_count <= SLAB_ELEMENTS => visit(tensor),
        TENPORT_LAYOUT_TILE => for_each_run_of_tiles(tensor, desc.shape(), visit),
        // No view cuts blocks.
        TENPORT_LAYOUT_BLOCKED => for_each_slab(&tensor.cast(tensor.dtype())?, visit),
        _ => {
            // Cutting the dimension with the longest stride reads a transposed weight in the order of its file.
            let cuttable = (0..desc.rank as usize).filter(|&dim| desc.shape[dim] > 1);
            let dim = cuttable.max_by_key(|&dim| desc.strides[dim].abs()).unwrap_or_default();
            let (extent, half) = (desc.shape[dim], desc.shape[dim] / 2);
            for_each_slab(&tensor.slice(dim as i32, 0, half, 1)?, visit)?;
            for_each_slab(&tensor.slice(dim as i32, half, extent - half, 1)?, visit)
        }
    }
}

/// Visits the values within `shape`, which may reach into the padding. No view cuts a matrix of tiles, so each run is
/// a copy of its bytes.
pub fn for_each_run_of_tiles(tensor: &Tensor, shape: &[i64], visit: Visit) -> Result<()> {
    let (desc, stored, mut bytes) = (tensor.describe()?, tensor.view_bytes()?, Vec::<u8>::new());
    let (height, width) = (i64::from(desc.tile_height), i64::from(desc.tile_width));
    // These count from the innermost dimension.
    let padded: Vec<_> = desc.padded_shape().iter().rev().copied().collect();
    let extent = |depth: usize| shape.iter().rev().nth(depth).copied().unwrap_or(1);

    let (across, down) = (padded[0] / width, padded[1] / height);
    let bands = down * padded[2..].iter().product::<i64>();
    let (tile_bytes, most) = (desc.byte_size as i64 / (bands * across).max(1), SLAB_ELEMENTS / (height * width));
    for band in 0..bands {
        let (rows, mut matrix) = (height.min(extent(1) - band % down * height), band / down);
        let is_within = (2..padded.len()).all(|depth| {
            let index = matrix % padded[depth];
            matrix /= padded[depth];
            index < extent(depth)
        });
        for first in
            (0..across).step_by(most as usize).filter(|first| is_within && rows > 0 && first * width < extent(0))
        {
            let columns = (most * width).min(extent(0) - first * width);
            let size = (columns + width - 1) / width * tile_bytes;
            stored.slice(0, (band * across + first) * tile_bytes, size, 1)?.read(&mut bytes)?;
            let mut run = Desc(tenport_desc_t { rank: 2, padded_rank: 0, ..*desc });
            run.shape[..2].copy_from_slice(&[rows, columns]);
            run.padded_shape.fill(0);
            visit(&Tensor::from_stored(&run, &bytes)?)?;
        }
    }
    Ok(())
}
