//! The mesh itself.

use crate::error::{Result, ensure, error};
use crate::layout::{Dims, MAX_RANK, coordinates};
use std::collections::{HashMap, HashSet};

pub const MAX_DEVICES: usize = 65_536;

/// A grid of devices. Shards are numbered in its row-major order.
#[derive(Debug, PartialEq, Eq)]
pub struct Mesh {
    shape: Dims,
    device_ids: Vec<i32>,
}

impl Mesh {
    /// The number of devices in a mesh of this shape.
    pub fn count(shape: &[i64]) -> Result<usize> {
        let rank = shape.len();
        ensure!((1..=MAX_RANK).contains(&rank), InvalidArgument, "the mesh has {rank} axes; it needs 1 to {MAX_RANK}");
        let count = shape.iter().try_fold(1i64, |count, &extent| count.checked_mul(extent).filter(|_| extent > 0));
        let count = count.filter(|&count| count <= MAX_DEVICES as i64);
        count.map(|count| count as usize).ok_or_else(|| {
            error!(InvalidArgument, "mesh shape {shape:?} must have positive extents and at most {MAX_DEVICES} devices")
        })
    }

    /// Without ids, the devices are numbered from 0.
    pub fn new(shape: &[i64], device_ids: Option<&[i32]>) -> Result<Self> {
        let count = Self::count(shape)?;
        let device_ids = device_ids.map_or_else(|| (0..count as i32).collect(), <[i32]>::to_vec);
        ensure!(
            device_ids.len() == count,
            InvalidArgument,
            "mesh {shape:?} needs {count} device ids, not {}",
            device_ids.len()
        );
        let mut seen = HashSet::new();
        for &id in &device_ids {
            ensure!(id >= 0 && seen.insert(id), InvalidArgument, "device id {id} is negative or appears twice");
        }
        Ok(Self { shape: shape.into(), device_ids })
    }

    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    pub fn device_ids(&self) -> &[i32] {
        &self.device_ids
    }

    pub fn device_count(&self) -> usize {
        self.device_ids.len()
    }

    /// The indices of the devices with these ids.
    pub fn indices_of(&self, ids: &[i32]) -> Result<Vec<usize>> {
        let indices: HashMap<_, _> = self.device_ids.iter().zip(0..).collect();
        let index = |id| indices.get(id).copied().ok_or_else(|| error!(NotFound, "the mesh has no device {id}"));
        ids.iter().map(index).collect()
    }

    /// A mesh on some of these devices, which it takes as ttnn's mappers do.
    pub fn place(&self, shape: &[i64]) -> Result<Self> {
        let (grid, own) = (Self::new(shape, None)?, self.shape());
        let count = grid.device_count();
        ensure!(count <= self.device_count(), InvalidArgument, "{shape:?} shards do not fit the device mesh {own:?}");
        let fits_corner = shape.len() == own.len() && shape.iter().zip(own).all(|(extent, room)| extent <= room);
        let position = |index| if fits_corner { self.index(&grid.coordinate(index)) } else { Ok(index) };
        let ids = (0..count).map(|index| Ok(self.device_ids[position(index)?])).collect::<Result<_>>()?;
        Ok(Self { device_ids: ids, ..grid })
    }

    pub fn coordinate(&self, index: usize) -> Dims {
        coordinates(index, &self.shape)
    }

    pub fn index(&self, coordinate: &[i64]) -> Result<usize> {
        let inside = coordinate.len() == self.shape.len()
            && coordinate.iter().zip(&self.shape).all(|(at, n)| (0..*n).contains(at));
        ensure!(inside, InvalidArgument, "coordinate {coordinate:?} is outside the mesh {:?}", self.shape);
        Ok(coordinate.iter().zip(&self.shape).fold(0, |index, (at, extent)| index * extent + at) as usize)
    }
}
