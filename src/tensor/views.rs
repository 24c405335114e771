//! Views: new descriptions of the same memory.

use super::{Logical, Memory, OnDevice, Owner, Stream, Tensor, TensorRef};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Desc, Dims, Layout};

impl Tensor {
    /// Dimension `i` of the view is dimension `order[i]` of this tensor.
    pub fn permute(&self, order: &[usize]) -> Result<TensorRef> {
        let (element, shape, rank) = (self.desc.element(), self.desc.shape(), self.desc.rank());
        ensure!(
            order.len() == rank && (0..rank).all(|dim| order.contains(&dim)),
            InvalidArgument,
            "order {order:?} must name each of the tensor's {rank} dimensions once"
        );
        let pick = |values: &[i64]| order.iter().map(|&dim| values[dim]).collect::<Dims>();
        let desc = match self.desc.layout() {
            Layout::Strided(strides) => Desc::strided(element, &pick(shape), &pick(strides)),
            Layout::Tiled { .. } => Err(self.not_a_view("permute")),
            Layout::Blocked(own) => {
                let (strides, padded) = (pick(&own.strides), pick(&own.padded));
                Desc::blocked(element, &pick(shape), own.blocking.permuted(order), Some(&strides), Some(&padded))
            }
        };
        self.view(desc?, 0, false)
    }

    /// `count` entries of `dim`, at `start`, `start + step` and so on.
    pub fn slice(&self, dim: usize, start: i64, count: i64, step: i64) -> Result<TensorRef> {
        let mut shape = Dims::from_slice(self.desc.shape());
        ensure!(dim < shape.len(), InvalidArgument, "dim is {dim}, but the tensor has rank {}", shape.len());
        ensure!(step != 0 && count >= 0, InvalidArgument, "step {step} must not be 0, nor count {count} negative");
        let extent = std::mem::replace(&mut shape[dim], count);
        let last = i128::from(start) + i128::from(count - 1) * i128::from(step);
        ensure!(
            count == 0 || ((0..extent).contains(&start) && (0..extent.into()).contains(&last)),
            InvalidArgument,
            "a slice from {start} to {last} leaves dimension {dim}, whose extent is {extent}"
        );
        let start = if shape.contains(&0) { 0 } else { i128::from(start) };
        let element = self.desc.element();

        match self.desc.layout() {
            Layout::Strided(strides) => {
                let side = self.desc.block_side(dim);
                if side > 1 && count > 0 && (step != 1 || (start as i64 | count) % side != 0) {
                    return Err(self.cuts_blocks("slice"));
                }
                let (mut strides, first) = (strides.clone(), start * i128::from(strides[dim]));
                let skipped_bits = element.bit_range(first..first).start;
                strides[dim] = strides[dim].checked_mul(step).unwrap_or(0); // Overflows only where it is never used.
                self.view(Desc::strided(element, &shape, &strides)?, skipped_bits, false)
            }
            // Whole matrices lie one after another, so a run of them is a view too.
            Layout::Tiled { tile, padded }
                if dim + 2 < shape.len() && step == 1 && padded[..dim].iter().all(|&extent| extent == 1) =>
            {
                let (mut padded, entry_bytes) =
                    (padded.clone(), self.desc.byte_size() as i128 / i128::from(padded[dim].max(1)));
                padded[dim] = count;
                self.view(Desc::tiled(element, &shape, *tile, Some(&padded))?, start * entry_bytes * 8, false)
            }
            Layout::Tiled { .. } => Err(self.not_a_view("slice")),
            // So do the cells of the outermost dimension.
            Layout::Blocked(own) => {
                let (side, mut padded) = (i128::from(own.blocking.side(dim)), own.padded.clone());
                let end = start + i128::from(count);
                let at_edges = step == 1 && start % side == 0 && (end % side == 0 || end == extent.into());
                padded[dim] = (count as u64).next_multiple_of(side as u64) as i64;
                let desc = Desc::blocked(element, &shape, own.blocking, Some(&own.strides), Some(&padded))?;
                let bits = |elements: i128| elements * element.stored_bits() as i128;
                let (skipped_bits, cell_bits) =
                    (bits(start / side * i128::from(own.strides[dim])), bits(own.blocking.volume().into()));
                if at_edges && desc.is_dense() && (skipped_bits | cell_bits) % 8 == 0 {
                    self.view(desc, skipped_bits, false)
                } else {
                    Err(self.not_a_view("slice"))
                }
            }
        }
    }

    /// The same elements in the same row-major order. One extent may be −1, for "the rest".
    pub fn reshape(&self, shape: &[i64]) -> Result<TensorRef> {
        let (element, count) = (self.desc.element(), self.desc.count());
        let count_of = |shape: &[i64]| Desc::row_major(element.dtype().decoded(), shape).map(|desc| desc.count());
        let mut resolved = Dims::from_slice(shape);
        if let Some(dim) = shape.iter().position(|&extent| extent == -1) {
            resolved[dim] = 1;
            let others = count_of(&resolved)?;
            ensure!(others > 0, InvalidArgument, "the -1 in shape {shape:?} could be any extent");
            resolved[dim] = (count / others) as i64;
        }
        let same_count = count_of(&resolved)? == count;
        ensure!(same_count, InvalidArgument, "shape {shape:?} does not hold the tensor's {count} elements");
        let desc = match self.desc.layout() {
            Layout::Strided(strides) => {
                let reshaped = self.desc.reshaped_strides(&resolved).ok_or_else(|| {
                    error!(
                        CopyRequired,
                        "strides {strides:?} cannot be viewed as shape {shape:?}; convert to row-major first"
                    )
                })?;
                let cut = |error| if element.dtype().is_encoded() { self.cuts_blocks("reshape") } else { error };
                Desc::strided(element, &resolved, &reshaped).map_err(cut)
            }
            Layout::Tiled { tile, .. } => {
                let padded = self.desc.reshaped_padding(&resolved).ok_or_else(|| self.not_a_view("reshape"))?;
                Desc::tiled(element, &resolved, *tile, Some(&padded))
            }
            Layout::Blocked(_) if &resolved[..] == self.desc.shape() => Ok(self.desc.clone()),
            Layout::Blocked(_) => Err(self.not_a_view("reshape")),
        };
        self.view(desc?, 0, false)
    }

    /// Repeats size-1 and missing leading dimensions, as NumPy does. The view is read-only.
    pub fn broadcast(&self, shape: &[i64]) -> Result<TensorRef> {
        let (old, old_strides) = (self.desc.shape(), self.desc.strides().ok_or_else(|| self.not_a_view("broadcast"))?);
        let fits = old.len() <= shape.len() && old.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1);
        ensure!(fits, InvalidArgument, "shape {old:?} does not broadcast to {shape:?}");
        let mut strides = Dims::from_elem(0, shape.len() - old.len());
        let kept = old.iter().zip(&shape[strides.len()..]).zip(old_strides);
        strides.extend(kept.map(|((from, to), &stride)| if from == to { stride } else { 0 }));
        self.view(Desc::strided(self.desc.element(), shape, &strides)?, 0, true)
    }

    /// The same bits with the last dimension regrouped into elements of `lanes` lanes.
    pub fn lanes_view(&self, lanes: u16) -> Result<TensorRef> {
        let (desc, logical) = (self.desc.with_lanes(lanes)?, self.logical_dtype());
        ensure!(logical == self.desc.dtype(), CopyRequired, "the device stores {logical} as another dtype");
        let aligned = desc.element().is_packed() || self.memory.bit_offset.is_multiple_of(8);
        ensure!(aligned, CopyRequired, "the tensor starts inside a byte, and {} cannot", desc.dtype());
        self.retyped_view(desc, 0)
    }

    /// The stored bytes, from the lowest address to the highest, as a uint8 vector.
    pub fn bytes_view(&self) -> Result<TensorRef> {
        let first_bit = self.first_bit();
        let (start, len) = self.desc.byte_range(first_bit);
        self.retyped_view(Desc::row_major(DType::UINT8, &[len as i64])?, start as i128 * 8 - i128::from(first_bit))
    }

    /// The same memory, which the caller has made ready on another stream.
    pub fn with_stream(&self, stream: Stream) -> TensorRef {
        let (memory, owner) = (Memory { stream, ..self.memory }, Owner::Base(self.base().to_ref()));
        Self::new(self.desc.clone(), memory, owner, self.ready.clone())
    }

    fn retyped_view(&self, desc: Desc, shift_bits: i128) -> Result<TensorRef> {
        self.check_stored()?;
        match self.on_device() {
            Some(place) => {
                self.device_view(OnDevice { logical: Logical::of(&desc), ..place.clone() }, desc, shift_bits, false)
            }
            None => self.view(desc, shift_bits, false),
        }
    }

    /// The tensor that owns this one's memory.
    pub fn base(&self) -> &Self {
        if let Owner::Base(base) = &self.owner { base } else { self }
    }

    fn not_a_view(&self, operation: &str) -> Error {
        let kind = if let Layout::Blocked(_) = self.desc.layout() { "blocked" } else { "tiled" };
        error!(CopyRequired, "this {operation} of a {kind} tensor is not a view; convert to row-major first")
    }

    fn cuts_blocks(&self, operation: &str) -> Error {
        let (dtype, extent) = (self.desc.dtype(), self.desc.dtype().block_extent());
        error!(CopyRequired, "this {operation} cuts {dtype}'s blocks of {extent}; convert to float32 first")
    }

    /// `desc`, moved by `shift_bits`, must stay within this tensor's stored bytes.
    pub(crate) fn view(&self, desc: Desc, shift_bits: i128, read_only: bool) -> Result<TensorRef> {
        if let Some(place) = self.on_device() {
            return self.device_view(place.clone(), desc, shift_bits, read_only);
        }
        if let Some(lazy) = self.lazy() {
            return self.lazy_view(lazy, desc, shift_bits);
        }
        let mut memory = Memory { read_only: read_only || self.memory.read_only, ..self.memory };
        let bit_offset = i128::from(memory.bit_offset) + shift_bits;
        if memory.device.has_addresses() {
            memory.data = memory.data.wrapping_offset((bit_offset >> 3) as isize);
            memory.bit_offset = (bit_offset & 7) as u64;
        } else {
            let outside = |_| error!(InvalidArgument, "the view starts outside the buffer on {}", memory.device);
            memory.bit_offset = bit_offset.try_into().map_err(outside)?;
        }
        // SAFETY: the view lies within memory that the base keeps alive.
        unsafe { Self::wrap_awaiting(desc, memory, || Owner::Base(self.base().to_ref()), self.ready.clone()) }
    }

    fn device_view(&self, mut place: OnDevice, desc: Desc, shift_bits: i128, read_only: bool) -> Result<TensorRef> {
        let outside = |_| error!(InvalidArgument, "the view starts outside the buffer on {}", self.device());
        place.bit_offset = (i128::from(place.bit_offset) + shift_bits).try_into().map_err(outside)?;
        Ok(Self::in_storage(desc, self.device(), read_only || self.memory.read_only, place, self.ready().clone()))
    }
}
