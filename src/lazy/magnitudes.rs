//! One threaded pass that finds the largest magnitude in each channel of a tensor.

use crate::convert::{BlockReader, Pos, Region, Scratch, Walk, staged, stored_order};
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::kernels::{Grid, Isa};
use crate::tensor::TensorRef;
use crate::threads::{self, progress};
use std::sync::Mutex;

/// The most values that are read from files at a time. Tests cut their small tensors too.
const PART_LEN: usize = if cfg!(test) { 256 } else { 1 << 20 };

/// As float32, for each entry of `dim`, or for the whole host tensor. A channel that holds a NaN gives NaN.
pub fn largest_magnitudes(values: &TensorRef, dim: Option<usize>) -> Result<Vec<f32>> {
    let mut largest = zeros(dim.map_or(1, |dim| values.desc().shape()[dim] as usize))?;
    if values.desc().count() > 0 {
        raise_in_parts(values, dim, &mut largest)?;
    }
    Ok(largest)
}

/// An empty or a broadcast tensor may have more channels than memory holds.
fn zeros(channels: usize) -> Result<Vec<f32>> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(channels).map_err(|_| error!(OutOfMemory, "there is no memory for {channels} scales"))?;
    zeros.resize(channels, 0.0);
    Ok(zeros)
}

/// What lies in files is halved until a copy of it is small, as far as its layout has such views.
fn raise_in_parts(values: &TensorRef, dim: Option<usize>, largest: &mut [f32]) -> Result<()> {
    let shape = values.desc().shape();
    if values.reads_files()
        && values.desc().count() > PART_LEN
        && let Some(outer) = stored_order(&Region::of(values)).into_iter().find(|&dim| shape[dim] > 1)
        && let (len, half) = (shape[outer], shape[outer] / 2)
        && let (Ok(first), Ok(second)) = (values.slice(outer, 0, half, 1), values.slice(outer, half, len - half, 1))
    {
        let (first_end, second_start) =
            if dim == Some(outer) { (half as usize, half as usize) } else { (largest.len(), 0) };
        progress::part(0, 1, 2, || raise_in_parts(&first, dim, &mut largest[..first_end]))?;
        return progress::part(1, 1, 2, || raise_in_parts(&second, dim, &mut largest[second_start..]));
    }
    raise(&staged(values)?, dim, largest)
}

fn raise(values: &TensorRef, dim: Option<usize>, largest: &mut [f32]) -> Result<()> {
    let region = Region::of(values);
    let (mut map, mut channels) = (region.map().clone(), region.map().indices());
    for (at, (axis, channel)) in map.axes.iter_mut().zip(&mut channels.axes).enumerate() {
        channel.step = Pos::linear((dim == Some(at)).into());
        // Repeats within a channel are read once.
        if [axis.step, channel.step] == [Pos::default(); 2] {
            (axis.len, channel.len) = (1, 1);
        }
    }
    let (reader, kernel) = (BlockReader::new(*region.store(), DType::FLOAT32)?, Isa::current().raise_magnitudes);
    let (walk, count, largest) = (Walk::new([&map, &channels], reader.room()), largest.len(), Mutex::new(largest));
    threads::run(walk.tasks(), map.count().saturating_mul(4), |tasks| {
        let (scratch, mut own) = (Scratch::new()?, zeros(count)?);
        for task in tasks {
            walk.for_each_block(task, |[block, channel], extent| {
                let start = own.as_mut_ptr().wrapping_offset(channel.at.offset).cast();
                let entries = Grid { start, down: 4 * channel.down.offset, across: 4 * channel.across.offset };
                // SAFETY: the walk stays inside the tensor, its channels and the reader's capacity.
                unsafe {
                    kernel(reader.read(block, extent.rows, extent.cols, &scratch).0, entries, extent.rows, extent.cols)
                };
            });
        }
        let mut largest = largest.lock().unwrap();
        largest.iter_mut().zip(own).for_each(|(all, own)| *all = f32::from_bits(all.to_bits().max(own.to_bits())));
        Ok(())
    })
}
