//! The fast path of an import, held to the general one.

use crate::dlpack::abi::*;
use crate::dlpack::{borrow, borrow_usual};
use crate::tensor::{Owner, TensorRef};
use fastrand::Rng;
use std::ptr;

/// Mostly `usual`, and otherwise one of the `edges`.
fn mostly<T: Copy>(rng: &mut Rng, usual: T, edges: &[T]) -> T {
    if rng.u8(..8) > 0 { usual } else { edges[rng.usize(..edges.len())] }
}

#[test]
fn the_fast_path_makes_what_the_general_one_does() {
    const EDGES: [i64; 11] =
        [0, -1, 1 << 12, 1 << 21, (1 << 30) - 1, 1 << 30, (1 << 30) + 1, 1 << 41, 1 << 62, i64::MAX, i64::MIN];
    let (rng, mut taken) = (&mut Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let [mut shape, mut strides] = [(); 2].map(|()| {
            [(); 7].map(|()| {
                let usual = rng.i64(1..5);
                mostly(rng, usual, &EDGES)
            })
        });
        let (code, bits) = mostly(rng, (2, 32), &[(1, 4), (17, 4), (5, 128), (128, 8), (2, 8), (99, 8)]);
        let tensor = DLTensor {
            data: ptr::without_provenance_mut(mostly(rng, 4096, &[0, isize::MAX as usize, usize::MAX - 64])),
            device: DLDevice { device_type: mostly(rng, 1, &[0, 2, 4]), device_id: 0 },
            ndim: rng.i32(-1..=7),
            dtype: DLDataType { code, bits, lanes: mostly(rng, 1, &[0, 3, u16::MAX]) },
            shape: mostly(rng, shape.as_mut_ptr(), &[ptr::null_mut()]),
            strides: mostly(rng, strides.as_mut_ptr(), &[ptr::null_mut()]),
            byte_offset: mostly(rng, 0, &[8, u64::MAX]),
        };
        let flags = mostly(rng, 0, &[1, 2, 4]);
        let seen = |tensor: TensorRef| (tensor.desc().clone(), format!("{:?}", tensor.memory()));
        // SAFETY: the arrays are long enough, and nothing reads the data.
        unsafe {
            let Some(fast) = borrow_usual(&tensor, flags, || Owner::Borrowed) else { continue };
            assert_eq!(Ok(seen(fast)), borrow(&tensor, flags, || Owner::Borrowed).map(seen));
        }
        taken += 1;
    }
    assert!(taken > 10_000, "{taken}");
}
