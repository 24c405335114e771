//! Strided descriptions, and the questions asked of their strides.

use super::desc::{checked_count, fits_memory};
use super::dims::INLINE_RANK;
use super::sort::sort_few;
use super::{Desc, Dims, Element, Layout, MAX_RANK};
use crate::dtype::DType;
use crate::error::{Error, Result, error};

#[inline]
pub fn row_major_strides(shape: &[i64]) -> Dims {
    let (mut strides, mut stride) = (copy_of(shape), 1i64);
    for entry in strides.iter_mut().rev() {
        (*entry, stride) = (stride, stride.saturating_mul((*entry).max(1)));
    }
    strides
}

impl Desc {
    pub fn row_major(element: impl Into<Element>, shape: &[i64]) -> Result<Self> {
        Self::strided(element, shape, &row_major_strides(shape))
    }

    /// Checking is one loop, and finding what was wrong is left to a failure.
    #[inline(always)]
    pub fn strided(element: impl Into<Element>, shape: &[i64], strides: &[i64]) -> Result<Self> {
        let element = element.into();
        let Some((count, reach)) = measure(element, shape, strides) else {
            return Err(refusal(element, shape, strides));
        };
        Ok(Self { element, shape: copy_of(shape), layout: Layout::Strided(copy_of(strides)), count, reach })
    }

    /// For [`Self::grow`] to start from. The dtype is not encoded.
    #[inline(always)]
    pub(crate) fn scalar(dtype: DType) -> Self {
        Self {
            element: dtype.into(),
            shape: Dims::new(),
            layout: Layout::Strided(Dims::new()),
            count: 1,
            reach: (0, 1),
        }
    }

    /// Gives a scalar a usual shape: of low rank, not empty, without negative strides, and small enough for any dtype.
    /// No strides mean row-major.
    ///
    /// # Safety
    /// After a refusal the description is only dropped.
    #[inline(always)]
    pub(crate) unsafe fn grow(&mut self, shape: &[i64], strides: Option<&[i64]>) -> Option<()> {
        let Layout::Strided(own_strides) = &mut self.layout else { return None };
        if shape.len() > INLINE_RANK {
            return None;
        }
        let (to_shape, to_strides) = (self.shape.as_mut_ptr(), own_strides.as_mut_ptr());
        // SAFETY: both have this room, which the loop fills.
        unsafe { (self.shape.set_len(shape.len()), own_strides.set_len(shape.len())) };
        let (mut count, mut high) = (1i64, 1i64);
        for dim in (0..shape.len()).rev() {
            let (extent, stride) = (shape[dim], if let Some(strides) = strides { strides[dim] } else { count });
            let last = extent.wrapping_sub(1);
            // Neither is negative, and the sum of their products cannot overflow.
            if (last | stride) >> 30 != 0 {
                return None;
            }
            (count, high) = (count.checked_mul(extent)?, high + last * stride);
            // SAFETY: as above.
            unsafe { (*to_shape.add(dim), *to_strides.add(dim)) = (extent, stride) };
        }
        (self.count, self.reach.1) = (count, high);
        // An element has fewer than 2^21 bytes.
        ((count | high) >> 42 == 0).then_some(())
    }

    /// Whether it owns no other memory.
    #[inline]
    pub fn is_inline(&self) -> bool {
        matches!(&self.layout, Layout::Strided(strides) if !strides.spilled() && !self.shape.spilled())
    }

    /// Row-major without gaps. The stride of a size-1 dimension means nothing.
    pub fn is_contiguous(&self) -> bool {
        self.is_dense_in((0..self.rank()).rev())
    }

    /// The dimensions from the fastest-varying to the slowest, if the strides permute a dense layout.
    pub fn minor_to_major(&self) -> Option<impl Iterator<Item = usize> + use<>> {
        let (strides, rank) = (self.strides()?, self.rank());
        let mut order: [u8; MAX_RANK] = std::array::from_fn(|place| rank.saturating_sub(place + 1) as u8);
        if !self.is_contiguous() {
            sort_few(&mut order[..rank], |&dim| (strides[dim as usize], self.shape[dim as usize], !dim));
        }
        let order = order.into_iter().take(rank).map(usize::from);
        self.is_dense_in(order.clone()).then_some(order)
    }

    fn is_dense_in(&self, minor_to_major: impl Iterator<Item = usize>) -> bool {
        let Some(strides) = self.strides() else { return false };
        let mut expected = 1;
        self.count == 0
            || minor_to_major.filter(|&dim| self.shape[dim] > 1).all(|dim| {
                let matches = strides[dim] == expected;
                expected *= self.shape[dim];
                matches
            })
    }

    /// False when no two elements can share an address. Dimensions that interleave count as overlapping.
    pub fn may_overlap_itself(&self) -> bool {
        let Some(strides) = self.strides().filter(|_| !self.is_contiguous()) else { return false };
        let moving = strides.iter().zip(&self.shape).filter(|(_, extent)| **extent > 1);
        let mut dims: Vec<(i64, i64)> = moving.map(|(stride, &extent)| (stride.abs(), extent)).collect();
        sort_few(&mut dims, |&dim| dim);
        let mut covered = 0;
        dims.into_iter().any(|(stride, extent)| {
            let overlaps = stride <= covered;
            covered += stride * (extent - 1);
            overlaps
        })
    }

    /// The same bits with the last dimension regrouped into elements of `lanes` lanes.
    pub fn with_lanes(&self, lanes: u16) -> Result<Self> {
        let (from, shape) = (self.dtype(), self.shape());
        let to = DType::new(from.code(), from.bits(), lanes)?;
        let regrouped = |count: i64| {
            let count = count.checked_mul(from.lanes().into())?;
            (count % i64::from(lanes) == 0).then(|| count / i64::from(lanes))
        };
        let Some(extent) = shape.last().and_then(|&extent| regrouped(extent)) else {
            return Err(error!(
                InvalidArgument,
                "the last dimension of {from} {shape:?} holds no whole number of {to}"
            ));
        };
        let regrouped_strides = || {
            let mut strides = Dims::from_slice(self.strides().filter(|_| !self.element.is_padded())?);
            let matters = |dim: usize| self.count > 0 && shape[dim] > 1;
            let last = shape.len() - 1;
            (strides[last] == 1 || !matters(last)).then(|| strides[last] = 1)?;
            for dim in (0..last).filter(|&dim| matters(dim)) {
                strides[dim] = regrouped(strides[dim])?;
            }
            Some(strides)
        };
        let strides = regrouped_strides().ok_or_else(|| {
            error!(CopyRequired, "the lanes of {from} {shape:?} do not lie as {to}; convert to packed row-major first")
        })?;
        Self::strided(to, &[&shape[..shape.len() - 1], &[extent]].concat(), &strides)
    }

    /// Strides that give `shape` the same row-major sequence of elements, if there are any.
    pub fn reshaped_strides(&self, shape: &[i64]) -> Option<Dims> {
        let strides = self.strides()?;
        let mut result = row_major_strides(shape);
        if self.count == 0 {
            return Some(result);
        }
        // Walk from the inside out. A run is a stretch of old dimensions with one constant stride.
        let mut old = self.shape.iter().zip(strides).rev().filter(|(extent, _)| **extent > 1).peekable();
        let (mut left_in_run, mut stride) = (1, 1);
        for (dim, &extent) in shape.iter().enumerate().rev().filter(|(_, extent)| **extent > 1) {
            if left_in_run == 1 {
                (left_in_run, stride) = old.next().map(|(&extent, &stride)| (extent, stride))?;
                while let Some((extent, _)) = old.next_if(|(_, outer)| Some(**outer) == stride.checked_mul(left_in_run))
                {
                    left_in_run *= extent;
                }
            }
            if left_in_run % extent != 0 {
                return None;
            }
            result[dim] = stride;
            (left_in_run, stride) = (left_in_run / extent, stride.wrapping_mul(extent));
        }
        Some(result)
    }
}

/// The element count and the reach, if the description is valid.
#[inline(always)]
fn measure(element: Element, shape: &[i64], strides: &[i64]) -> Option<(i64, (i64, i64))> {
    let dtype = element.dtype();
    if (dtype.is_encoded() && !suit_blocks(dtype, shape, strides))
        || shape.len() != strides.len()
        || shape.len() > MAX_RANK
    {
        return None;
    }
    let reach = || {
        let (mut count, mut low, mut high) = (1i64, 0i64, 1i64);
        for (&extent, &stride) in shape.iter().zip(strides) {
            count = count.checked_mul(extent).filter(|_| extent > 0)?;
            let distance = stride.checked_mul(extent - 1)?;
            if distance < 0 { low = low.checked_add(distance)? } else { high = high.checked_add(distance)? }
        }
        fits_memory(high.checked_sub(low)?.max(count), element).then_some((count, (low, high)))
    };
    // The strides of an empty tensor mean nothing.
    reach().or_else(|| (checked_count(element, shape) == Ok(0)).then_some((0, (0, 0))))
}

/// Whether the blocks of an encoding lie along rows, one dimension runs through whole ones, and the others go from
/// block to block.
#[inline(never)]
fn suit_blocks(dtype: DType, shape: &[i64], strides: &[i64]) -> bool {
    let extent = dtype.block_extent() as i64;
    let mut within = shape.iter().zip(strides).filter(|&(&len, &stride)| len > 1 && stride % extent != 0);
    let is_whole =
        within.next().is_some_and(|(len, &stride)| stride == 1 && len % extent == 0) && within.next().is_none();
    dtype.has_row_blocks() && (is_whole || shape.contains(&0))
}

#[cold]
fn refusal(element: Element, shape: &[i64], strides: &[i64]) -> Error {
    let dtype = element.dtype();
    if dtype.needs_tiles() {
        return error!(InvalidArgument, "{dtype} exists only in tiles, not in a strided layout");
    }
    if dtype.is_encoded() && checked_count(element, shape).is_ok() && !suit_blocks(dtype, shape, strides) {
        return error!(
            InvalidArgument,
            "shape {shape:?} with strides {strides:?} cuts the blocks of {dtype}; rows must be whole blocks of {} \
             adjacent elements, and whole blocks apart",
            dtype.block_extent()
        );
    }
    let overflow =
        || error!(InvalidArgument, "strides {strides:?} do not fit shape {shape:?} of {dtype} into the address space");
    checked_count(element, shape).err().unwrap_or_else(overflow)
}

/// Without the call to memcpy that `from_slice` makes.
#[inline(always)]
fn copy_of(values: &[i64]) -> Dims {
    match values.len() {
        len @ ..=INLINE_RANK => Dims::from_buf_and_len(std::array::from_fn(|dim| *values.get(dim).unwrap_or(&0)), len),
        _ => Dims::from_slice(values),
    }
}
