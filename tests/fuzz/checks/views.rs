//! Source tensors from any description, and views of them, held to the index maps that define them.

use super::calls::*;
use super::input::Input;
use crate::capi::desc::*;
use crate::capi::tensor::tenport_tensor_wrap;
use crate::capi::view::*;
use crate::naive::{flat, indices};
use crate::tensor::TensorRef;
use std::ffi::c_void;

/// The description of a tensor of this shape. It may be invalid, or far too large to make.
pub unsafe fn description(input: &mut Input, shape: &[i64]) -> tenport_desc_t {
    let mut desc = tenport_desc_t {
        dtype: input.dtype(),
        layout: input.number(&[0, 0, 2, 3, 1]) as i32,
        rank: shape.len() as i32,
        subbyte_padded: input.flag(),
        bit_offset: if input.rarely() { input.below(8) as u64 } else { 0 },
        ..init()
    };
    let shape = &shape[..shape.len().min(TENPORT_MAX_RANK)];
    desc.shape[..shape.len()].copy_from_slice(shape);
    if desc.layout == TENPORT_LAYOUT_STRIDED {
        desc.strides[..shape.len()].copy_from_slice(&input.strides(shape));
    } else if desc.layout == TENPORT_LAYOUT_TILE {
        (desc.tile_height, desc.tile_width) = tile(input);
        if input.rarely() && succeeds(tenport_desc_complete(&mut desc)) {
            let extent = &mut desc.padded_shape[input.below(desc.padded_rank as usize)];
            *extent = extent.wrapping_add(input.number(&[32, 1, 64]));
        }
    }
    desc
}

pub fn tile(input: &mut Input) -> (i32, i32) {
    (input.number(&[0, 1, 2, 4, 8, 16, 32]) as i32, input.number(&[0, 16, 32]) as i32)
}

unsafe extern "C" fn free_bytes(bytes: *mut c_void) {
    drop(Box::from_raw(bytes.cast::<Vec<u8>>()));
}

/// A tensor at any alignment, with nothing to spare after its last byte.
pub unsafe fn source(input: &mut Input, mut desc: tenport_desc_t) -> Option<TensorRef> {
    let valid = succeeds(tenport_desc_complete(&mut desc));
    if !valid || desc.byte_size > MAX_BYTES || desc.element_count as usize > MAX_ELEMENTS {
        return None;
    }
    let mut below = 0;
    if desc.layout == TENPORT_LAYOUT_STRIDED {
        let reaches = desc.shape.iter().zip(desc.strides).take(desc.rank as usize).map(|(n, by)| (n - 1) * by);
        let bits = i64::from(desc.dtype.bits) * i64::from(desc.dtype.lanes);
        let stored_bits = if desc.subbyte_padded != 0 { (bits + 7) / 8 * 8 } else { bits };
        let lowest = reaches.filter(|&reach| reach < 0).sum::<i64>() * stored_bits + desc.bit_offset as i64;
        below = -lowest.div_euclid(8) as usize;
    }
    let skipped = input.below(4);
    let bytes = Box::into_raw(Box::new(input.contents(skipped + desc.byte_size)));
    let data = (*bytes).as_mut_ptr().wrapping_add(skipped + below).cast();
    let tensor = produced(|out| tenport_tensor_wrap(&desc, data, desc.byte_size, bytes.cast(), Some(free_bytes), out));
    if tensor.is_none() {
        free_bytes(bytes.cast());
    }
    tensor
}

/// From a view's index to the row-major position of the element in its base.
type IndexMap = Box<dyn Fn(&[i64], &[i64]) -> usize>;

/// Some view of the tensor, if the library grants it.
pub unsafe fn view(input: &mut Input, base: &TensorRef) -> Option<TensorRef> {
    let (old, tensor) = (base.desc().shape().to_vec(), handle(base));
    let (view, position): (TensorRef, IndexMap) = match input.below(4) {
        0 => {
            let (dim, start) = (input.number(&[0, 1, 2, 3]) as i32, input.number(&[0, 1, 2, 3, 15, 16]));
            let (count, step) = (input.extent(), input.number(&[1, 1, -1, 2, -3]));
            let view = produced(|out| tenport_tensor_slice(tensor, dim, start, count, step, out))?;
            let position = move |index: &[i64], _: &[i64]| {
                let mut index = index.to_vec();
                index[dim as usize] = start + index[dim as usize] * step;
                flat(&index, &old)
            };
            (view, Box::new(position))
        }
        1 => {
            let order = input.order(old.len());
            let order: Vec<i32> = order.into_iter().map(|dim| input.number(&[dim as i64]) as i32).collect();
            let view = produced(|out| tenport_tensor_permute(tensor, order.as_ptr(), order.len() as i32, out))?;
            let position = move |index: &[i64], _: &[i64]| {
                let mut moved = index.to_vec();
                order.iter().zip(index).for_each(|(&dim, &at)| moved[dim as usize] = at);
                flat(&moved, &old)
            };
            (view, Box::new(position))
        }
        2 => {
            let mut shape = input.shape();
            if input.any() {
                shape.insert(input.below(shape.len() + 1), -1);
            }
            (produced(|out| tenport_tensor_reshape(tensor, shape.as_ptr(), shape.len() as i32, out))?, Box::new(flat))
        }
        _ => {
            let padded = std::iter::repeat_n(1, input.below(3)).chain(old.clone());
            let shape: Vec<i64> = padded.map(|extent| if extent == 1 { input.extent() } else { extent }).collect();
            let view = produced(|out| tenport_tensor_broadcast(tensor, shape.as_ptr(), shape.len() as i32, out))?;
            let position = move |index: &[i64], _: &[i64]| {
                let kept = index[index.len() - old.len()..].iter().zip(&old);
                flat(&kept.map(|(at, extent)| at % extent).collect::<Vec<_>>(), &old)
            };
            (view, Box::new(position))
        }
    };
    // One that cuts encoded blocks has no memory, so it is checked as a copy.
    let decoded = |tensor: &TensorRef| crate::naive::converted(tensor, crate::dtype::DType::FLOAT32, None);
    let (is_lazy, view) = (view.is_lazy(), Some(view).filter(|view| !view.is_lazy() || is_tiny(view))?);
    let (base, view) = if is_lazy { (&decoded(base), decoded(&view)) } else { (base, view) };
    let (inner, outer, shape) = (view.stored_range(), base.stored_range(), view.desc().shape());
    assert!(is_lazy || inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end), "{:?}", view.desc());
    if is_tiny(base) && is_tiny(&view) && view.desc().count() > 0 {
        let values = elements(base);
        let due: Vec<_> = indices(shape).map(|index| values[position(&index, shape)].clone()).collect();
        assert!(elements(&view) == due, "{:?} of {:?}", view.desc(), base.desc());
    }
    (view.desc().count() <= MAX_ELEMENTS).then_some(view)
}
