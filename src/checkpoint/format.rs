//! What the safetensors format itself can say.

use crate::dtype::DType;
use crate::error::{Result, error};
use crate::layout::{Desc, Dims};
use crate::process::ForkSafeLazy;
use safetensors::tensor::{Dtype, Metadata};
use std::cmp::Reverse;

/// A file starts with its header's length, as a little-endian u64.
pub const LENGTH_BYTES: usize = 8;
/// Other readers refuse a longer header.
pub const MAX_HEADER_BYTES: usize = 100_000_000;
/// Tenport starts a file's data at a multiple of this.
pub const ALIGNMENT: usize = 64;

static DTYPES: ForkSafeLazy<[(Dtype, DType); 22]> = ForkSafeLazy::new(|| {
    [
        (Dtype::BOOL, "bool"),
        (Dtype::I8, "int8"),
        (Dtype::I16, "int16"),
        (Dtype::I32, "int32"),
        (Dtype::I64, "int64"),
        (Dtype::U8, "uint8"),
        (Dtype::U16, "uint16"),
        (Dtype::U32, "uint32"),
        (Dtype::U64, "uint64"),
        (Dtype::F16, "float16"),
        (Dtype::F32, "float32"),
        (Dtype::F64, "float64"),
        (Dtype::BF16, "bfloat16"),
        (Dtype::C64, "complex64"),
        (Dtype::F8_E4M3, "float8_e4m3fn"),
        (Dtype::F8_E4M3FNUZ, "float8_e4m3fnuz"),
        (Dtype::F8_E5M2, "float8_e5m2"),
        (Dtype::F8_E5M2FNUZ, "float8_e5m2fnuz"),
        (Dtype::F8_E8M0, "float8_e8m0fnu"),
        (Dtype::F6_E2M3, "float6_e2m3fn"),
        (Dtype::F6_E3M2, "float6_e3m2fn"),
        (Dtype::F4, "float4_e2m1fn"),
    ]
    .map(|(theirs, name)| (theirs, name.parse().expect("a known dtype")))
});

/// The format's dtype and shape for a dense description, if it has them. Packed elements must fill their last byte.
/// As in torch's files, a pair of 4-bit floats counts as two elements of the last dimension.
pub fn spell(desc: &Desc) -> Option<(Dtype, Vec<usize>)> {
    if desc.dtype() == DType::FLOAT4_PAIR {
        return spell(&desc.with_lanes(1).ok()?);
    }
    let whole_bytes = (desc.count() % 8 * desc.dtype().element_bits()).is_multiple_of(8);
    let plain = desc.is_strided() && !desc.element().is_padded() && whole_bytes;
    let (dtype, _) = DTYPES.iter().find(|(_, ours)| plain && *ours == desc.dtype())?;
    Some((*dtype, desc.shape().iter().map(|&extent| extent as usize).collect()))
}

pub fn describe(dtype: Dtype, shape: &[usize]) -> Result<Desc> {
    let known = DTYPES.iter().find(|(theirs, _)| *theirs == dtype);
    let shape: Dims = shape.iter().map(|&extent| extent.try_into().unwrap_or(-1)).collect();
    Desc::row_major(known.ok_or_else(|| error!(BadFile, "dtype {dtype} is unknown"))?.1, &shape)
}

/// Sorts the tensors of Tenport's files. The format allows no gaps, so the sizes that keep alignment best go first.
pub fn place(name: &str, byte_size: usize) -> impl Ord {
    (Reverse((byte_size | ALIGNMENT).trailing_zeros()), name)
}

/// Whether a file has the padding, the order of fields and the order of tensors that every release of Tenport writes.
/// `start` is all that comes before the data.
pub fn is_tenports(start: &[u8], header: &Metadata) -> bool {
    const ENTRY: &[u8] = br#":{"data_offsets":["#;
    start.len().is_multiple_of(ALIGNMENT) && start.windows(ENTRY.len()).any(|text| text == ENTRY) && {
        let names = header.offset_keys();
        let sizes = names
            .iter()
            .filter_map(|name| header.info(name).map(|info| (name, info.data_offsets.1 - info.data_offsets.0)));
        sizes.filter(|&(_, size)| size > 0).map(|(name, size)| place(name, size)).is_sorted()
    }
}
