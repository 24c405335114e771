use crate::call::{lent, rank};
use crate::{ConvertOptions, DType, Desc, Error, Result, Tensor};
use std::ffi::c_void;
use std::ptr;
use tenport_sys::*;

pub type Placement = tenport_placement_t;

handle! {
    /// An N-dimensional grid of devices. Shards are numbered in its row-major order.
    Mesh, tenport_mesh_t, tenport_mesh_retain, tenport_mesh_release
}

impl Mesh {
    /// Without ids, the devices are numbered from 0.
    pub fn new(shape: &[i64], device_ids: Option<&[i32]>) -> Result<Self> {
        let numbered: Self = make!(tenport_mesh_create(shape, rank(shape), ptr::null::<i32>()))?;
        let Some(ids) = device_ids else { return Ok(numbered) };
        let (given, count) = (ids.len(), numbered.device_count());
        if given != count {
            return Err(Error::invalid(format!("there are {given} device_ids for a mesh of {count} devices")));
        }
        make!(tenport_mesh_create(shape, rank(shape), ids))
    }

    methods! {
        pub fn rank() -> usize = get tenport_mesh_rank();
        pub fn device_count() -> usize = get tenport_mesh_device_count();
        /// The row-major index of a coordinate.
        pub fn index(coordinate: &[i64]) -> Result<usize> = make tenport_mesh_index(coordinate, rank(coordinate));
        /// A mesh on some of these devices, which it takes as ttnn's mappers do.
        pub fn place(shape: &[i64]) -> Result<Self> = make tenport_mesh_place_as_ttnn(shape, rank(shape));
    }

    pub fn shape(&self) -> &[i64] {
        // SAFETY: the mesh lends an entry for each axis.
        unsafe { lent(tenport_mesh_shape(self.as_ptr()), self.rank()) }
    }

    pub fn device_ids(&self) -> &[i32] {
        // SAFETY: the mesh lends an entry for each device.
        unsafe { lent(tenport_mesh_device_ids(self.as_ptr()), self.device_count()) }
    }

    /// C reads a placement for each axis.
    pub(crate) fn one_each<'a>(&self, placements: Option<&'a [Placement]>) -> Result<Option<&'a [Placement]>> {
        match (placements.map(<[_]>::len), self.rank()) {
            (Some(given), axes) if given != axes => {
                Err(Error::invalid(format!("there are {given} placements for a mesh of {axes} axes")))
            }
            _ => Ok(placements),
        }
    }
}

handle! {
    /// A mesh, a placement for each of its axes, and a tensor for each of its devices.
    MeshTensor, tenport_mesh_tensor_t, tenport_mesh_tensor_retain, tenport_mesh_tensor_release
}

impl MeshTensor {
    /// A shard is `None` where another process holds it. Without placements, every axis is per-device.
    pub fn new(
        mesh: &Mesh,
        placements: Option<&[Placement]>,
        shards: &[Option<Tensor>],
        global_shape: Option<&[i64]>,
    ) -> Result<Self> {
        let (placements, global_rank) = (mesh.one_each(placements)?, global_shape.map_or(0, rank));
        make!(tenport_mesh_tensor_create(mesh, placements, shards, shards.len(), global_shape, global_rank))
    }

    methods! {
        pub fn mesh() -> Mesh = get tenport_mesh_tensor_mesh();
        pub fn dtype() -> DType = get tenport_mesh_tensor_dtype();
        /// `None` if it is absent, or beyond the mesh.
        pub fn shard(index: usize) -> Option<Tensor> = get tenport_mesh_tensor_shard(index);
        /// Of the global tensor, which a per-device axis leaves it without.
        pub fn describe() -> Result<Desc> = make tenport_mesh_tensor_describe();
        pub fn convert(options: &ConvertOptions) -> Result<Self> = make tenport_mesh_tensor_convert(options);
        pub fn convert_lazy(options: &ConvertOptions) -> Result<Self> = make tenport_mesh_tensor_convert_lazy(options);
        pub fn gather(options: &ConvertOptions) -> Result<Tensor> = make tenport_mesh_tensor_gather(options);
        /// Writes the bytes of [`Self::gather`]'s result.
        pub fn gather_into(options: &ConvertOptions, buffer: &mut [u8]) -> Result<()> =
            call tenport_mesh_tensor_gather_into(options, buffer.as_mut_ptr().cast::<c_void>(), buffer.len());
        /// The same values under another mesh and placements, on these devices or on all.
        pub fn redistribute(mesh: &Mesh, placements: Option<&[Placement]>, ids: Option<&[i32]>) -> Result<Self> =
            make tenport_mesh_tensor_redistribute(mesh, mesh.one_each(placements)?, ids, ids.map_or(0, <[_]>::len));
    }

    pub fn placements(&self) -> Vec<Placement> {
        (0..self.mesh().rank() as i32).map(|axis| get!(tenport_mesh_tensor_placement(self, axis))).collect()
    }

    /// Each device's shard, in the mesh's order.
    pub fn shards(&self) -> impl Iterator<Item = Option<Tensor>> {
        (0..self.mesh().device_count()).map(|index| self.shard(index))
    }
}

impl Tensor {
    methods! {
        /// Spreads the tensor over a mesh, as views. Without placements, it is replicated.
        pub fn distribute(mesh: &Mesh, placements: Option<&[Placement]>) -> Result<MeshTensor> =
            make tenport_tensor_distribute(mesh, mesh.one_each(placements)?);
    }
}

/// What a file holds under one name.
#[derive(Clone, Debug)]
pub enum AnyTensor {
    Single(Tensor),
    Mesh(MeshTensor),
}

/// The pair of fields that C has for it, of which exactly one is set.
pub(crate) type Handles = (*mut tenport_tensor_t, *mut tenport_mesh_tensor_t);

impl AnyTensor {
    pub(crate) fn either(tensor: Option<Tensor>, mesh_tensor: Option<MeshTensor>) -> Self {
        tensor.map(Self::Single).or(mesh_tensor.map(Self::Mesh)).expect("the library gives one of the two")
    }

    pub(crate) fn handles(&self) -> Handles {
        match self {
            Self::Single(tensor) => (tensor.as_ptr(), ptr::null_mut()),
            Self::Mesh(spread) => (ptr::null_mut(), spread.as_ptr()),
        }
    }
}
