use crate::{AnyTensor, MeshTensor, Result, Tensor};
use tenport_sys::*;

pub type CompareOptions = tenport_compare_options_t;
pub type CloseOptions = tenport_close_options_t;
pub type Comparison = tenport_comparison_t;
pub type Statistics = tenport_statistics_t;

plain_structs!(CompareOptions, CloseOptions);

impl Tensor {
    methods! {
        /// How the values differ, in any dtypes and layouts.
        pub fn compare(expected: &Self, options: &CompareOptions) -> Result<Comparison> =
            make tenport_tensor_compare(expected, options);
        /// Fails with `TENPORT_MISMATCH` if they are further off than the options, or else the dtypes, allow.
        pub fn assert_close(expected: &Self, options: &CloseOptions) -> Result<()> =
            call tenport_tensor_assert_close(expected, options);
        /// The range of the finite values, and how many are not finite.
        pub fn statistics() -> Result<Statistics> = make tenport_tensor_statistics();
    }
}

impl MeshTensor {
    /// What each device should hold of `expected`, to compare its shard with.
    pub fn expected_shards(&self, expected: &AnyTensor) -> Result<Self> {
        let (tensor, mesh_tensor) = expected.handles();
        make!(tenport_mesh_tensor_expected_shards(self, tensor.cast_const(), mesh_tensor.cast_const()))
    }
}
