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
    let sharding = Sharding::new(Arc::new(Mesh::new(&shape, None).unwrap()), placements.collect()).unwrap();
    let orders: Vec<_> = shape.iter().map(|_| rng.u8(..3)).collect();
    sharding.ordered(|axis| orders[axis])
}

/// The global indices that a device holds along `dim`, cut as torch.chunk cuts them.
pub fn chunk(sharding: &Sharding, device: usize, dim: usize, extent: i64) -> Vec<i64> {
    let mut held: Vec<i64> = (0..extent).collect();
    let coordinate = indices(sharding.mesh().shape()).nth(device).unwrap();
    let mut axes = Vec::from_iter(0..coordinate.len());
    axes.sort_by_key(|&axis| sharding.order(axis));
    for axis in axes.into_iter().filter(|&axis| sharding.placements()[axis] == Placement::Shard(dim)) {
        let size = held.len().div_ceil(sharding.mesh().shape()[axis] as usize).max(1);
        held = held.chunks(size).nth(coordinate[axis] as usize).unwrap_or_default().to_vec();
    }
    held
}

fn assert_holds_chunks(tensor: &MeshTensor, values: &[f32], shape: &[i64]) {
    for (device, shard) in tensor.present() {
        let held: Vec<_> = (0..shape.len()).map(|dim| chunk(tensor.sharding(), device, dim, shape[dim])).collect();
        assert!(shard.desc().shape().iter().zip(&held).all(|(&extent, held)| extent as usize == held.len()));
        let global = |index: Vec<i64>| index.iter().zip(&held).map(|(&at, held)| held[at as usize]).collect::<Vec<_>>();
        let expected: Vec<f32> =
            indices(shard.desc().shape()).map(|index| values[flat(&global(index), shape)]).collect();
        assert_eq!(floats(shard), expected);
    }
}

#[test]
fn shards_hold_their_chunks_and_gather_back() {
    for_seeds(150, |rng| {
        let shape: Vec<i64> =
            [70, 40, 4].into_iter().take(rng.usize(1..4)).rev().map(|limit| rng.i64(1..limit)).collect();
        let dtype = pick(rng, &[DType::FLOAT32, DType::BFLOAT16, DType::BFLOAT8_B, DType::BFLOAT4_B, dtype("int4")]);
        let tile = (dtype.is_encoded() || rng.bool()).then(|| random_tile(rng));
        let scale = |value: f32| if dtype.is_integer() { value } else { value.powi(5) };
        let values: Vec<f32> = random_floats(rng, &shape).into_iter().map(scale).collect();
        let tensor = converted(&from_floats(&shape, &values), dtype, tile);
        let values = floats(&tensor);

        let dims = Vec::from_iter(0..shape.len());
        let sharding = random_sharding(rng, &dims);
        let spread = MeshTensor::distribute(&tensor, sharding.clone()).unwrap();
        assert_holds_chunks(&spread, &values, &shape);

        // Packed shard by shard, the blocks of shared exponents start at each seam.
        let repacked = spread.convert(&Options::like(tensor.desc()), Destination::Fresh).unwrap();
        let (other, packed) = (random_sharding(rng, &dims), repacked.gather(&Options::default(), Destination::Fresh));
        let moved = repacked.redistribute(other.clone(), None).unwrap();
        assert_holds_chunks(&moved, &floats(packed.as_ref().unwrap()), &shape);
        let device = rng.usize(..other.mesh().device_count());
        let part = repacked.redistribute(other, Some(&[device as i32])).unwrap();
        assert!(part.present().map(|(index, _)| index).eq([device]));
        assert_eq!(part.model().desc().dtype(), moved.model().desc().dtype());
        assert_holds_chunks(&part, &floats(&packed.unwrap()), &shape);

        let mut axes = Vec::from_iter(0..sharding.placements().len());
        rng.shuffle(&mut axes);
        let (transposed, old) = sharding.transposed(&axes).unwrap();
        for (index, &old) in old.iter().enumerate() {
            assert_eq!(transposed.window(&shape, index), sharding.window(&shape, old));
            assert_eq!(transposed.mesh().device_ids()[index], old as i32);
        }

        let rebuilt = MeshTensor::new(sharding, spread.shards().to_vec(), None).unwrap();
        assert_eq!(rebuilt.global_shape(), Some(&shape[..]));
        let tiled = Options {
            dtype: Some(DType::FLOAT32),
            arrangement: Arrangement::Tiled(random_tile(rng)),
            ..Options::default()
        };
        for mesh_tensor in [rebuilt.convert(&tiled, Destination::Fresh).unwrap(), rebuilt] {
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
