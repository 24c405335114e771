//! Tensors in files, which the engine reads through copies.

use super::conversions::{garbage, tensor_of};
use crate::convert::{self, Options, Plan};
use crate::dtype::DType;
use crate::layout::{Desc, Element};
use crate::lazy::{self, Affine};
use crate::naive::*;
use crate::tensor::{Footprint, Stage, Tensor, TensorRef};
use fastrand::Rng;
use std::io::Write;
use tempfile::NamedTempFile;

const HEADER_BYTES: usize = 8;

fn in_file(image: &Image) -> (TensorRef, NamedTempFile) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&[&[0; HEADER_BYTES][..], &image.bytes].concat()).unwrap();
    let bytes = Desc::row_major(DType::UINT8, &[image.bytes.len() as i64]).unwrap();
    let part = Tensor::of_file(file.path(), false).unwrap().part(bytes, HEADER_BYTES).unwrap();
    (part.view(image.desc.clone(), image.first_bit.into(), false).unwrap(), file)
}

/// A tensor to be read: in memory, in a file, or in a file's mapping that has been lent.
pub fn source_of(rng: &mut Rng, image: &Image) -> TensorRef {
    if rng.u8(..3) > 0 {
        return tensor_of(rng, image);
    }
    let tensor = in_file(image).0;
    if rng.bool() {
        tensor.lend().unwrap();
    }
    tensor
}

#[test]
fn a_view_with_wide_gaps_is_read_without_them() {
    for_seeds(24, |rng| {
        let element = Element::from(dtype(pick(rng, &["uint8", "float32", "int4", "float6_e2m3fn"])));
        let shape = [rng.i64(1..3), rng.i64(2..4), rng.i64(1..9)];
        let gap = 8 * rng.i64(17_000..18_000) + i64::from(rng.u8(..8) == 0);
        let strides = [3 * gap + 8, gap, rng.i64(0..3)].map(|stride| if rng.bool() { stride } else { -stride });
        let image = garbage(rng, Desc::strided(element, &shape, &strides).unwrap());
        let (tensor, in_memory) = (in_file(&image).0, tensor_of(rng, &image));
        assert!(convert::duplicate(&tensor).unwrap().bytes() == convert::duplicate(&in_memory).unwrap().bytes());
        assert!(gap % 8 != 0 || convert::staged(&tensor).unwrap().byte_size() < 1000, "{:?}", image.desc);
    });
}

/// Counts the elements that are asked for.
struct Asked(usize);

impl Stage for Asked {
    fn part(&mut self, tensor: &TensorRef, elements: &Footprint) -> crate::error::Result<TensorRef> {
        if tensor.is_lazy() {
            return tensor.with_staged_operands(elements, self);
        }
        self.0 += elements.hull().len();
        Ok(tensor.clone())
    }

    fn meets_first(&mut self, _: &TensorRef) -> bool {
        true
    }
}

#[test]
fn a_slice_of_a_stack_reads_only_its_own_piece() {
    let pieces: Vec<_> = (0..50).map(|_| from_floats(&[2, 3], &[0.0; 6])).collect();
    for dim in 0..3 {
        let scaled = lazy::scaled(&lazy::stack(&pieces, dim).unwrap(), &Affine::default()).unwrap();
        let (slice, mut asked) = (scaled.slice(dim, 7, 1, 1).unwrap(), Asked(0));
        slice.with_staged_operands(&Footprint::of(slice.desc()), &mut asked).unwrap();
        assert_eq!(asked.0, 6);
    }
}

/// Truncates a file at its first write.
struct Truncating(NamedTempFile);

impl Write for Truncating {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.as_file().set_len(100).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_file_that_is_truncated_during_a_read_is_named() {
    for is_lent in [false, true] {
        let (tensor, file) =
            in_file(&garbage(&mut Rng::with_seed(0), Desc::row_major(DType::UINT8, &[9, 4096]).unwrap()));
        if is_lent {
            tensor.lend().unwrap();
        }
        let (name, plan) = (file.path().display().to_string(), Plan::convert(&tensor, &Options::default()).unwrap());
        let error = plan.write_ranges(4096, &mut Truncating(file), &mut Default::default()).unwrap_err().to_string();
        assert!(error.contains(&name) && error.contains("truncated"), "{error}");
    }
}
