//! How a description appears to PJRT.

use super::abi;
use super::plugin::items;
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::layout::{Desc, Dims, MAX_RANK};
use std::ffi::c_int;

#[derive(Debug, PartialEq, Eq)]
pub struct Shape {
    pub element_type: c_int,
    pub dims: Dims,
}

pub fn element_type(dtype: DType) -> Option<c_int> {
    let matches =
        |(_, _, code, bits): &&(&str, c_int, u8, u8)| (*code, *bits, 1) == (dtype.code(), dtype.bits(), dtype.lanes());
    abi::TYPES.iter().find(matches).map(|entry| entry.1)
}

impl Shape {
    /// Tiles, and dtypes that PJRT lacks, travel as a vector of bytes.
    pub fn of(desc: &Desc) -> Self {
        match element_type(desc.dtype()).filter(|_| desc.is_strided()) {
            Some(element_type) => Self { element_type, dims: desc.shape().into() },
            None => Self { element_type: abi::TYPE_U8, dims: Dims::from_slice(&[desc.byte_size() as i64]) },
        }
    }

    pub fn desc(&self) -> Result<Desc> {
        let unknown = || error!(Unsupported, "the buffer's PJRT element type {} is no tensor dtype", self.element_type);
        let (_, _, code, bits) = abi::TYPES.iter().find(|entry| entry.1 == self.element_type).ok_or_else(unknown)?;
        Desc::row_major(DType::new(*code, *bits, 1)?, &self.dims)
    }

    pub fn row_major(&self) -> abi::Buffer_MemoryLayout {
        let order = descending(self.dims.len());
        let tiled = abi::Buffer_MemoryLayout_Tiled {
            minor_to_major: order.as_ptr(),
            minor_to_major_size: order.len(),
            ..Default::default()
        };
        abi::Buffer_MemoryLayout { tiled, r#type: abi::LAYOUT_TILED, ..Default::default() }
    }
}

/// `rank - 1`, …, 1, 0.
fn descending(rank: usize) -> &'static [i64] {
    static ALL: [i64; MAX_RANK] = {
        let (mut all, mut place) = ([0; MAX_RANK], 0);
        while place < MAX_RANK {
            all[place] = (MAX_RANK - 1 - place) as i64;
            place += 1;
        }
        all
    };
    &ALL[MAX_RANK.saturating_sub(rank)..]
}

/// # Safety
/// The layout is one that a plugin gave for a live buffer.
pub unsafe fn is_row_major(layout: &abi::Buffer_MemoryLayout) -> bool {
    let tiled = &layout.tiled;
    layout.r#type == abi::LAYOUT_TILED
        && tiled.num_tiles == 0
        && items(tiled.minor_to_major, tiled.minor_to_major_size) == descending(tiled.minor_to_major_size)
}
