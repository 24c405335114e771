//! Distributing and gathering over random meshes.

use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::layout::Arrangement;
use crate::mesh::{Mesh, MeshTensor, Placement, Sharding};
use crate::naive::*;
use fastrand::Rng;
use std::sync::Arc;

pub fn random_sharding(rng: &mut Rng, dims: &[usize]) -> Sharding {
    let shape: Vec<i64> = (0..rng.usize(1..4)).map(|_| rng.i64(1..5)).collect();
    let placements =
        shape.iter().map(|_| if rng.u8(..3) == 0 { Placement::Replicate } else { Placement::Shard(pick(rng, dims)) });
    Sharding::new(Arc::new(Mesh::new(&shape, None).unwrap()), placements.collect()).unwrap()
}

/// The global indices that a device holds along `dim`, cut as torch.chunk cuts them.
pub fn chunk(sharding: &Sharding, device: usize, dim: usize, extent: i64) -> Vec<i64> {
    let mut held: Vec<i64> = (0..extent).collect();
    let coordinate = indices(sharding.mesh().shape()).nth(device).unwrap();
    for axis in (0..coordinate.len()).filter(|&axis| sharding.placements()[axis] == Placement::Shard(dim)) {
        let size = held.len().div_ceil(sharding.mesh().shape()[axis] as usize).max(1);
        held = held.chunks(size).nth(coordinate[axis] as usize).unwrap_or_default().to_vec();
    }
    held
}

#[test]
fn shards_hold_their_chunks_and_gather_back() {
    for_seeds(150, |rng| {
        let shape: Vec<i64> =
            [70, 40, 4].into_iter().take(rng.usize(1..4)).rev().map(|limit| rng.i64(1..limit)).collect();
        let dtype = pick(rng, &[DType::FLOAT32, DType::BFLOAT16, DType::BFLOAT8_B, DType::BFLOAT4_B, dtype("int4")]);
        let tile = (dtype.is_block_float() || rng.bool()).then(|| random_tile(rng));
        let scale = |value: f32| if dtype.is_integer() { value } else { value.powi(5) };
        let values: Vec<f32> = random_floats(rng, &shape).into_iter().map(scale).collect();
        let tensor = converted(&from_floats(&shape, &values), dtype, tile);
        let values = floats(&tensor);

        let sharding = random_sharding(rng, &(0..shape.len()).collect::<Vec<_>>());
        let spread = MeshTensor::distribute(&tensor, sharding.clone()).unwrap();
        for (device, shard) in spread.present() {
            let held: Vec<_> = (0..shape.len()).map(|dim| chunk(&sharding, device, dim, shape[dim])).collect();
            assert!(shard.desc().shape().iter().zip(&held).all(|(&extent, held)| extent as usize == held.len()));
            let global =
                |index: Vec<i64>| index.iter().zip(&held).map(|(&at, held)| held[at as usize]).collect::<Vec<_>>();
            let expected: Vec<f32> =
                indices(shard.desc().shape()).map(|index| values[flat(&global(index), &shape)]).collect();
            assert_eq!(floats(shard), expected);
        }

        let rebuilt = MeshTensor::new(sharding, spread.shards().to_vec(), None).unwrap();
        assert_eq!(rebuilt.global_shape(), Some(&shape[..]));
        let tiled = Options {
            dtype: Some(DType::FLOAT32),
            arrangement: Arrangement::Tiled(random_tile(rng)),
            ..Options::default()
        };
        for mesh_tensor in [rebuilt.convert(&tiled).unwrap(), rebuilt] {
            let gather = |options| mesh_tensor.gather(&options, Destination::Fresh).unwrap();
            assert_eq!(floats(&gather(Options::default())), values);
            assert_eq!(floats(&gather(Options { dtype: None, ..tiled })), values);

            let packed =
                Options { dtype: Some(pick(rng, &[DType::BFLOAT8_B, DType::BFLOAT4_B])), pad_value: 2.0, ..tiled };
            let due = convert::convert(&from_floats(&shape, &values), &packed, Destination::Fresh).unwrap();
            assert!(gather(packed).bytes() == due.bytes());
        }
    });
}
