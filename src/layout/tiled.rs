//! Tiled descriptions: matrices that are padded and cut into tiles.

use super::desc::{checked_count, too_large};
use super::{Desc, Dims, Element, Layout, Tile, without_leading_ones};
use crate::error::{Result, ensure};

impl Desc {
    /// Without `padded`, each matrix is padded to the fewest whole tiles.
    pub fn tiled(element: impl Into<Element>, shape: &[i64], tile: Tile, padded: Option<&[i64]>) -> Result<Self> {
        let element = element.into();
        let dtype = element.dtype();
        ensure!(!dtype.has_row_blocks(), Unsupported, "{dtype} cannot be tiled; its blocks lie along strided rows");
        ensure!(
            !element.has_parts(),
            Unsupported,
            "{dtype} cannot be tiled; tiles hold elements of up to 8, or 16, 32, 64 or 128 bits"
        );
        let count = checked_count(element, shape)?;

        let mut least = Dims::from_elem(1, 2usize.saturating_sub(shape.len()));
        least.extend_from_slice(shape);
        let (rank, height, width) = (least.len(), tile.height() as i64, tile.width() as i64);
        for (extent, side) in least[rank - 2..].iter_mut().zip([height, width]) {
            let whole = (*extent as u64).next_multiple_of(side as u64);
            *extent = whole.try_into().map_err(|_| too_large(element, shape))?;
        }
        let padded = padded.unwrap_or(&least);
        ensure!(
            padded.len() == rank
                && padded.iter().zip(&least).all(|(given, least)| given >= least)
                && padded[rank - 2] % height == 0
                && padded[rank - 1] % width == 0,
            InvalidArgument,
            "padded shape {padded:?} must be whole {height}x{width} tiles and at least {least:?}"
        );
        let stored = checked_count(element, padded)?;
        let bytes = (stored as usize / tile.elements()).checked_mul(tile.bytes(element));
        bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| too_large(element, padded))?;
        let layout = Layout::Tiled { tile, padded: Dims::from_slice(padded) };
        Ok(Self { element, shape: Dims::from_slice(shape), layout, count, reach: (0, stored) })
    }

    /// The padded shape that gives `shape`, which has as many elements, the same tiles. There is one if only leading
    /// 1s come or go, or if the matrices keep their size and no padding lies between them.
    pub fn reshaped_padding(&self, shape: &[i64]) -> Option<Dims> {
        let (old, padded) = (self.shape(), self.padded_shape());
        let (batch, matrix) = padded.split_at(padded.len() - 2);
        if without_leading_ones(shape) == without_leading_ones(old) {
            let rank = shape.len().max(2);
            let mut kept = Dims::from_elem(1, rank.saturating_sub(padded.len()));
            kept.extend_from_slice(&padded[padded.len().saturating_sub(rank)..]);
            return Some(kept);
        }
        let (new_batch, sides) = shape.split_last_chunk::<2>()?;
        (old.strip_suffix(sides) == Some(batch)).then(|| new_batch.iter().chain(matrix).copied().collect())
    }
}
