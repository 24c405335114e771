use super::boundary::{Growable, guard, object, produce, read_options, write_struct};
use super::checkpoint::read_any_tensor;
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::compare::{self, Comparison, Largest, Limits, Tolerance, assert_close, compare};
use crate::error::{Result, ensure};
use crate::mesh::{AnyTensor, MeshTensor, Placement, Sharding};
use std::sync::Arc;

/// A pair matches if |actual - expected| <= atol + rtol * |expected|. By default only equal values do.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_compare_options_t {
    pub struct_size: usize,
    /// The absolute tolerance.
    pub atol: f64,
    /// The relative tolerance.
    pub rtol: f64,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_compare_options_t {}

/// How two tensors differ. The largest errors cover only the pairs in which both values are finite, so
/// for a verdict use tenport_tensor_assert_close.
/// An index is row-major, the lowest of those that tie, and -1 if no such pair differs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_comparison_t {
    pub struct_size: usize,
    /// Pearson's correlation, or 0 if a NaN or an infinity does not match. If either tensor is constant, it is 1 when
    /// `mismatch_count` is 0, and else 0. As in NumPy, the values' squares must lie within float64's range.
    pub pcc: f64,
    /// The largest |actual - expected|.
    pub max_abs_error: f64,
    /// Where that error is.
    pub max_abs_index: i64,
    /// The largest |actual - expected| / |expected|, which is infinite where only the expected value is 0.
    pub max_rel_error: f64,
    /// Where that error is.
    pub max_rel_index: i64,
    /// The number of pairs.
    pub element_count: i64,
    /// Every pair that does not match: those outside the tolerance, and those of the next two fields.
    pub mismatch_count: i64,
    /// Pairs with one NaN. Two NaNs match.
    pub nan_mismatch_count: i64,
    /// Pairs with an infinity and another number. Equal infinities match.
    pub inf_mismatch_count: i64,
    /// The norm of the difference over that of `expected`. This and the next two leave out NaNs and infinities that
    /// match, and are the worst that they can be if one does not: infinite.
    pub rel_l2_error: f64,
    /// The mean of |actual - expected|.
    pub mean_abs_error: f64,
    /// The ratio of signal to quantisation noise, in decibels: -20 log10(rel_l2_error).
    pub sqnr: f64,
    /// The cosine of the angle between the tensors, or 0 if a NaN or an infinity does not match. If either tensor is
    /// all zero, it is as `pcc` is for a constant.
    pub cosine_similarity: f64,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_comparison_t {}

impl From<Comparison> for tenport_comparison_t {
    fn from(found: Comparison) -> Self {
        let index = |largest: Largest| largest.index.map_or(-1, |index| index as i64);
        let rel_l2_error = found.unless_special(found.relative_l2, f64::INFINITY);
        Self {
            struct_size: size_of::<Self>(),
            pcc: found.unless_special(found.pcc, 0.0),
            max_abs_error: found.absolute.error,
            max_abs_index: index(found.absolute),
            max_rel_error: found.relative.error,
            max_rel_index: index(found.relative),
            element_count: found.count as i64,
            mismatch_count: found.mismatches() as i64,
            nan_mismatch_count: found.counts.nan_mismatches as i64,
            inf_mismatch_count: found.counts.infinity_mismatches as i64,
            rel_l2_error,
            mean_abs_error: found.unless_special(found.mean_error, f64::INFINITY),
            sqnr: -20.0 * rel_l2_error.log10(),
            cosine_similarity: found.unless_special(found.cosine, 0.0),
        }
    }
}

unsafe fn read_tolerance(options: *const tenport_compare_options_t) -> Result<Tolerance> {
    read_options(options).map(|given| Tolerance { absolute: given.atol, relative: given.rtol })
}

/// Compares two tensors in any dtypes and layouts, in one pass. Their shapes may differ only by leading 1s.
/// Integers compare exactly, 64-bit ones too. Complex numbers differ by the modulus of their difference.
///
/// Errors: TENPORT_UNSUPPORTED (a dtype that cannot be cast, or device memory that is neither a context's nor CUDA's).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_compare(
    actual: *const tenport_tensor_t,
    expected: *const tenport_tensor_t,
    options: *const tenport_compare_options_t,
    out: *mut tenport_comparison_t,
) -> tenport_status_t {
    guard(|| {
        let found = compare(&*object(actual, "actual")?, &*object(expected, "expected")?, read_tolerance(options)?)?;
        write_struct(out, "out", &found.into())
    })
}

/// Every limit that is not 0 has to hold. If none is given, the coarser dtype sets one: integers must be equal,
/// floats within four roundings (but at least torch's atol and rtol, and at most an rtol of 0.25), and block floats
/// within two in `rel_l2`. Where half a narrow float's least step is more than that atol, it is the atol, with a `rel_l2` of 0.5.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_close_options_t {
    pub struct_size: usize,
    /// The absolute tolerance for every pair, as in tenport_compare_options_t.
    pub atol: f64,
    /// The relative tolerance for every pair.
    pub rtol: f64,
    /// The least correlation, which is blind to a wrong scale or offset. Where `expected` is constant or has fewer
    /// than three finite values, it limits the relative L2 error instead, to the noise that it allows: sqrt(1/pcc^2 - 1).
    pub pcc: f64,
    /// The largest relative L2 error.
    pub rel_l2: f64,
    /// Not 0: `atol` and `rtol` apply even if both are 0.
    pub elementwise: u32,
    /// Not 0: a NaN may meet a NaN.
    pub equal_nan: u32,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_close_options_t {}

/// Succeeds if two tensors, which tenport_tensor_compare takes, are close. Whatever the limits, an infinity must
/// meet an equal one, and there may be no NaN, unless `equal_nan` lets it meet another.
///
/// Errors: TENPORT_MISMATCH, with a message that says what is beyond its limit, and those of tenport_tensor_compare.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_assert_close(
    actual: *const tenport_tensor_t,
    expected: *const tenport_tensor_t,
    options: *const tenport_close_options_t,
) -> tenport_status_t {
    guard(|| {
        let given = read_options(options)?;
        let elementwise = given.elementwise != 0 || given.atol != 0.0 || given.rtol != 0.0;
        let limits = Limits {
            tolerance: elementwise.then_some(Tolerance { absolute: given.atol, relative: given.rtol }),
            pcc: Some(given.pcc).filter(|&limit| limit != 0.0),
            relative_l2: Some(given.rel_l2).filter(|&limit| limit != 0.0),
            equal_nan: given.equal_nan != 0,
        };
        assert_close(&*object(actual, "actual")?, &*object(expected, "expected")?, limits)
    })
}

/// What each device of `actual` should hold, replicas too, as a mesh tensor whose axes are per-device. It has a
/// shard to compare with each shard that is present in `actual`.
///
/// Exactly one of `expected` and `expected_mesh` is not NULL. A mesh tensor of the same mesh shape and placements gives
/// its own shards, and any other is gathered. If `actual` has no global shape, each device should hold all the values.
///
/// Errors: TENPORT_UNAVAILABLE (a shard that is needed is absent), and those of tenport_mesh_tensor_gather.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_expected_shards(
    actual: *const tenport_mesh_tensor_t,
    expected: *const tenport_tensor_t,
    expected_mesh: *const tenport_mesh_tensor_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let actual = object(actual, "actual")?;
        ensure!(
            expected.is_null() != expected_mesh.is_null(),
            InvalidArgument,
            "give one of expected and expected_mesh"
        );
        let shards = match read_any_tensor(expected, expected_mesh, "the call")? {
            AnyTensor::Single(expected) => compare::expected_shards(&actual, &expected)?,
            AnyTensor::Mesh(expected) => compare::paired_shards(&actual, &expected)?,
        };
        MeshTensor::new(Sharding::uniform(actual.sharding().mesh().clone(), Placement::PerDevice), shards, None)
            .map(Arc::new)
    })
}

/// The range of a tensor's values, and how many are not finite.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_statistics_t {
    pub struct_size: usize,
    /// The least finite value, or NaN if there is none.
    pub min: f64,
    /// The greatest finite value, or NaN if there is none.
    pub max: f64,
    /// The exact least value of integers and bools with any elements, and otherwise 0. For a uint64 tensor, cast it
    /// to uint64_t.
    pub integer_min: i64,
    /// The exact greatest value, in the same way.
    pub integer_max: i64,
    /// The number of NaNs.
    pub nan_count: i64,
    /// The number of infinities of either sign.
    pub inf_count: i64,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_statistics_t {}

/// Reads a tensor of any dtype and layout, in one pass. Padding does not count.
///
/// Errors: TENPORT_UNSUPPORTED (a dtype that is no real number, or device memory that is neither a context's nor CUDA's).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_statistics(
    tensor: *const tenport_tensor_t,
    out: *mut tenport_statistics_t,
) -> tenport_status_t {
    guard(|| {
        let found = compare::statistics(&*object(tensor, "tensor")?)?;
        let ([min, max], [integer_min, integer_max]) = (found.range.unwrap_or([f64::NAN; 2]), found.integer_range);
        let (struct_size, nan_count, inf_count) = (0, found.nan_count as i64, found.inf_count as i64);
        let found = tenport_statistics_t { struct_size, min, max, integer_min, integer_max, nan_count, inf_count };
        write_struct(out, "out", &found)
    })
}
