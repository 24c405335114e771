//! A formula numbers its elements as its source stores them. The strides of the lazy tensor then tell the engine
//! which way is cheap to read, as those of any other tensor do.

use crate::convert::memory::Region;
use crate::error::Result;
use crate::layout::{Desc, Dims, Element, row_major_strides, sort_few};
use std::cmp::Reverse;

/// The dimensions from the slowest-varying to the fastest.
pub fn stored_order(region: &Region) -> Vec<usize> {
    let axes = &region.map().axes;
    let mut order: Vec<usize> = (0..axes.len()).collect();
    // Dimensions that do not move keep their places.
    let places: Vec<usize> =
        (0..axes.len()).filter(|&dim| axes[dim].len > 1 && axes[dim].step.distance() > 0).collect();
    let mut moving = places.clone();
    sort_few(&mut moving, |&dim| Reverse(axes[dim].step.distance()));
    places.into_iter().zip(moving).for_each(|(place, dim)| order[place] = dim);
    order
}

pub fn dense_in(order: &[usize], element: Element, shape: &[i64]) -> Result<Desc> {
    let (ordered, mut strides): (Dims, _) = (order.iter().map(|&dim| shape[dim]).collect(), Dims::from_slice(shape));
    order.iter().zip(row_major_strides(&ordered)).for_each(|(&dim, stride)| strides[dim] = stride);
    Desc::strided(element, shape, &strides)
}
