//! Any description, view, conversion and mesh gives a refusal or the naive reference's values.

use super::calls::*;
use super::input::Input;
use super::{prepare, views};
use crate::capi::compare::{tenport_comparison_t, tenport_tensor_compare};
use crate::capi::convert::*;
use crate::capi::desc::*;
use crate::capi::mesh::*;
use crate::capi::mesh_tensor::*;
use crate::dtype::{DType, code};
use crate::mesh::{Mesh, MeshTensor};
use crate::naive::{Image, indices};
use crate::tensor::{Tensor, TensorRef};
use std::ptr;
use std::sync::Arc;

pub fn check(data: &[u8]) {
    let input = &mut Input::new(data);
    let (operation, shape) = (input.below(7), input.shape());
    unsafe {
        if operation == 6 {
            super::conv_plan::plan(input);
            return;
        }
        let desc = views::description(input, &shape);
        let Some(mut tensor) = views::source(input, desc) else {
            succeeds(tenport_desc_convert(&desc, &options(input), &mut init()));
            return prepare::describe(input, &desc);
        };
        for _ in 0..input.below(3) {
            tensor = views::view(input, &tensor).unwrap_or(tensor);
        }
        match operation {
            0 => convert(input, &tensor),
            1 => copy_to(input, &tensor),
            2 => gather(input, &tensor),
            3 => prepare::weights(input, &tensor),
            4 => prepare::mesh_weights(input, &tensor),
            _ => prepare::bias(input, &tensor),
        };
    }
}

unsafe fn options(input: &mut Input) -> tenport_convert_options_t {
    let layout = input.number(&[0, 3, 1]) as i32;
    let (tile_height, tile_width) = if layout == TENPORT_LAYOUT_TILE { views::tile(input) } else { (0, 0) };
    tenport_convert_options_t {
        dtype: input.result_dtype(),
        layout,
        tile_height,
        tile_width,
        pad_value: if input.rarely() { input.any() } else { 0.0 },
        saturate: input.flag(),
        ties_away: input.flag(),
        subbyte_padded: input.flag(),
        ..init()
    }
}

pub(super) unsafe fn converted(tensor: &TensorRef, options: &tenport_convert_options_t) -> Option<TensorRef> {
    three_forms(
        |out| tenport_desc_convert(&described(tensor), options, out),
        |out| tenport_tensor_convert(handle(tensor), options, out),
        |buffer, size| tenport_tensor_convert_into(handle(tensor), options, buffer, size),
    )
}

/// Every bit within one dtype, and otherwise each value that the reference rounds as the library must.
fn assert_values(source: &Tensor, result: &Tensor, saturate: bool) {
    let (from, to) = (source.desc().dtype(), result.desc().dtype());
    assert_eq!(source.desc().shape(), result.desc().shape());
    if !is_tiny(source) || source.desc().count() == 0 || to.is_encoded() {
        return;
    }
    if from == to {
        return assert!(elements(source) == elements(result), "{:?} to {:?}", source.desc(), result.desc());
    }
    if [from, to].iter().any(|dtype| !dtype.is_numeric() || dtype.code() == code::FLOAT8_E8M0FNU) {
        return;
    }
    let (given, got, mut due) = (Image::of(source), Image::of(result), Image::of(result));
    let limit = if saturate || to.is_integer() || to.bits() > 8 { 60_000.0 } else { 6.0 };
    for index in indices(source.desc().shape()) {
        let value = given.get(&index);
        // No packer makes a subnormal block float, and packing a shard anew flushes it.
        let flushed = from.is_encoded() && (value[0] as f32).is_subnormal();
        if !flushed && value.iter().all(|part| part.abs() <= limit) {
            due.set(&index, value);
            assert_eq!(got.get(&index), due.get(&index), "{value:?} from {from} to {to}");
        }
    }
}

unsafe fn convert(input: &mut Input, tensor: &TensorRef) -> Option<()> {
    let options = options(input);
    let result = converted(tensor, &options)?;
    assert_values(tensor, &result, options.saturate != 0);
    if result.desc().dtype().is_encoded() && !tensor.desc().dtype().is_encoded() {
        let floats = converted(tensor, &tenport_convert_options_t { dtype: DType::FLOAT32.into(), ..init() })?;
        let has_nan = floats.bytes().as_chunks().0.iter().any(|x| f32::from_ne_bytes(*x).is_nan());
        assert!(has_nan || converted(&floats, &options)?.bytes() == result.bytes());
    }
    let mut comparison: tenport_comparison_t = init();
    if succeeds(tenport_tensor_compare(handle(&result), handle(tensor), ptr::null(), &mut comparison)) {
        let same = result.desc().dtype() == tensor.desc().dtype() && !result.desc().dtype().is_encoded();
        assert!(!same || comparison.mismatch_count == 0, "{:?}", tensor.desc());
    }
    Some(())
}

unsafe fn copy_to(input: &mut Input, tensor: &TensorRef) -> Option<()> {
    let desc = views::description(input, tensor.desc().shape());
    let destination = views::source(input, desc)?;
    let (before, options) = (Image::of(&destination), tenport_convert_options_t { saturate: input.flag(), ..init() });
    if !succeeds(tenport_tensor_copy_to(handle(tensor), &options, handle(&destination))) {
        assert!(destination.bytes() == before.bytes, "a failed call wrote: {}", last_error());
        return None;
    }
    assert_values(tensor, &destination, options.saturate != 0);
    let has_elements = destination.desc().is_strided() && !destination.desc().dtype().is_encoded();
    if is_tiny(tensor) && has_elements && tensor.desc().count() > 0 {
        let mut restored = Image::of(&destination);
        indices(tensor.desc().shape()).for_each(|index| restored.set_raw(&index, before.raw(&index)));
        assert!(restored.bytes == before.bytes, "the gaps of {:?} were written", destination.desc());
    }
    Some(())
}

pub(super) unsafe fn distributed(input: &mut Input, tensor: &TensorRef) -> Option<Arc<MeshTensor>> {
    let shape: Vec<i64> = (0..input.pick(&[1, 2, 3, 0])).map(|_| input.number(&[2, 1, 3, 5])).collect();
    let mesh: Arc<Mesh> = produced(|out| tenport_mesh_create(shape.as_ptr(), shape.len() as i32, ptr::null(), out))?;
    let mut placement =
        || tenport_placement_t { kind: input.number(&[2, 2, 1]) as i32, dim: input.number(&[0, 0, 1, 2, 3]) as i32 };
    let placements: Vec<_> = shape.iter().map(|_| placement()).collect();
    // A shard of a tiled tensor can be as large as the tensor.
    if mesh.device_count() > 32 || mesh.device_count() * tensor.byte_size() > 4 * MAX_BYTES {
        return None;
    }
    produced(|out| tenport_tensor_distribute(handle(tensor), handle(&mesh), placements.as_ptr(), out))
}

unsafe fn gather(input: &mut Input, tensor: &TensorRef) -> Option<()> {
    let (spread, options) = (distributed(input, tensor)?, options(input));
    let mut desc: tenport_desc_t = init();
    if succeeds(tenport_desc_convert(&described(tensor), &options, &mut desc)) && desc.byte_size > MAX_BYTES / 8 {
        return None;
    }
    let each: Option<Arc<MeshTensor>> = produced(|out| tenport_mesh_tensor_convert(handle(&spread), &options, out));
    for (index, shard) in each.iter().flat_map(|each| each.present()) {
        assert_values(spread.shards()[index].as_ref()?, shard, options.saturate != 0);
    }
    let whole: TensorRef = produced(|out| tenport_mesh_tensor_gather(handle(&spread), &options, out))?;
    assert_values(tensor, &whole, options.saturate != 0);
    Some(())
}
