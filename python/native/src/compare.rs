//! Comparing tensors.

use crate::wait::interruptible;
use pyo3::prelude::*;
use tenport_rs::{AnyTensor, CloseOptions, CompareOptions, Comparison, MeshTensor, Tensor};

options!(CompareOptions: atol, rtol);
options!(CloseOptions: atol, rtol, pcc, rel_l2, elementwise as bool, equal_nan as bool);
record! { Comparison:
    pcc, max_abs_error, max_abs_index, max_rel_error, max_rel_index, element_count, mismatch_count, nan_mismatch_count,
    inf_mismatch_count, rel_l2_error, mean_abs_error, sqnr, cosine_similarity
}

functions! { |py|
    fn compare(actual: Tensor, expected: Tensor, options: CompareOptions) =
        interruptible(py, || actual.compare(&expected, &options));
    fn assert_close(actual: Tensor, expected: Tensor, options: CloseOptions) =
        interruptible(py, || actual.assert_close(&expected, &options));
    fn expected_shards(actual: MeshTensor, expected: AnyTensor) =
        interruptible(py, || actual.expected_shards(&expected));
}
