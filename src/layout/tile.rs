//! A tile, which is cut into faces of at most 16×16.

use super::Element;
use crate::encoding::{Encoding, Storage};
use crate::error::{Result, ensure};

/// A face's width.
pub const FACE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    height: u8,
    width: u8,
}

impl Default for Tile {
    fn default() -> Self {
        Self { height: 32, width: 32 }
    }
}

impl Tile {
    pub const MAX_SIDE: usize = 32;

    pub fn new(height: i64, width: i64) -> Result<Self> {
        let heights = [1, 2, 4, 8, 16, 32];
        ensure!(heights.contains(&height), InvalidArgument, "tile height is {height}; it must be one of {heights:?}");
        ensure!(width == 16 || width == 32, InvalidArgument, "tile width is {width}; it must be 16 or 32");
        Ok(Self { height: height as u8, width: width as u8 })
    }

    pub fn height(self) -> usize {
        self.height.into()
    }

    pub fn width(self) -> usize {
        self.width.into()
    }

    pub fn face_height(self) -> usize {
        self.height().min(FACE)
    }

    pub fn elements(self) -> usize {
        self.height() * self.width()
    }

    /// The scales at the start of an encoded tile, padding included.
    pub fn scale_bytes(self) -> usize {
        (self.elements() / FACE).next_multiple_of(16)
    }

    pub fn bytes(self, element: Element) -> usize {
        match element.dtype().encoding() {
            Some(&Encoding { storage: Storage::Tiles(_), code_bytes, .. }) => {
                self.scale_bytes() + self.elements() / FACE * code_bytes
            }
            Some(Encoding { storage: Storage::Rows(_), name, .. }) => unreachable!("{name} is never tiled"),
            None => self.elements() * element.stored_bits() / 8,
        }
    }
}
