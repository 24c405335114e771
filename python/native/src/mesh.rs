//! Meshes, placements and mesh tensors.

use crate::output::Output;
use crate::package::{bridge, in_python};
use crate::values::{wrong_type, wrong_value};
use crate::wait::interruptible;
use pyo3::intern;
use pyo3::prelude::*;
use tenport_rs::{AnyTensor, ConvertOptions, Mesh, MeshTensor, Placement, Tensor, sys::*};

from_python!(|object, _| -> Placement {
    let (py, dim) = (object.py(), 0);
    let is = |class| object.is_instance(&bridge(py)?.getattr(class)?);
    if is(intern!(py, "Shard"))? {
        let (dim, order) = (object.getattr(intern!(py, "dim"))?, object.getattr(intern!(py, "order"))?);
        let kind = match i32::from_python(&order, "a shard's order")? {
            0 => TENPORT_PLACEMENT_SHARD,
            order @ 1..64 => TENPORT_PLACEMENT_ORDERED_SHARD + order,
            _ => return Err(wrong_value(&order, "a shard's order", "0 to 63")),
        };
        Ok(Self { kind, dim: i32::from_python(&dim, "a shard's dim")? })
    } else if is(intern!(py, "Replicate"))? {
        Ok(Self { kind: TENPORT_PLACEMENT_REPLICATE, dim })
    } else if is(intern!(py, "PerDevice"))? {
        Ok(Self { kind: TENPORT_PLACEMENT_PER_DEVICE, dim })
    } else {
        Err(wrong_type(object, "a placement", "a Shard, Replicate or PerDevice"))
    }
});
to_python!(|placement: Placement, py| match placement.kind {
    TENPORT_PLACEMENT_SHARD | TENPORT_PLACEMENT_ORDERED_SHARD.. => {
        in_python!(py, Shard(placement.dim, (placement.kind - TENPORT_PLACEMENT_ORDERED_SHARD).max(0)))
    }
    TENPORT_PLACEMENT_REPLICATE => in_python!(py, Replicate()),
    _ => in_python!(py, PerDevice()),
});

from_python!(|object, name| -> AnyTensor {
    match object.is_instance_of::<crate::tensor::Tensor>() {
        true => Tensor::from_python(object, name).map(Self::Single),
        false => MeshTensor::from_python(object, name).map(Self::Mesh),
    }
});
to_python!(|tensor: AnyTensor, py| match tensor {
    AnyTensor::Single(tensor) => tensor.to_python(py),
    AnyTensor::Mesh(tensor) => tensor.to_python(py),
});

type Placements = Option<Vec<Placement>>;

functions! { |py|
    fn mesh_create(shape: Vec<i64>, device_ids: Option<Vec<i32>>) = Mesh::new(&shape, device_ids.as_deref());
    fn mesh_shape(mesh: Mesh) = mesh.shape().to_vec();
    fn mesh_device_ids(mesh: Mesh) = mesh.device_ids().to_vec();
    fn mesh_index(mesh: Mesh, coordinate: Vec<i64>) = mesh.index(&coordinate);
    fn mesh_place(mesh: Mesh, shape: Vec<i64>) = mesh.place(&shape);

    fn mesh_tensor_create(mesh: Mesh, placements: Placements, shards: Vec<Option<Tensor>>, shape: Option<Vec<i64>>) =
        MeshTensor::new(&mesh, placements.as_deref(), &shards, shape.as_deref());
    fn mesh_of(x: MeshTensor) = x.mesh();
    fn placements_of(x: MeshTensor) = x.placements();
    fn shard_dtype(x: MeshTensor) = x.dtype();
    fn shard_at(x: MeshTensor, index: usize) = x.shard(index);
    fn shards_of(x: MeshTensor) = Vec::from_iter(x.shards());
    fn describe_global(x: MeshTensor) = x.describe();
    fn convert_shards(x: MeshTensor, options: ConvertOptions) = interruptible(py, || x.convert(&options));
    fn gather(x: MeshTensor, options: ConvertOptions) = interruptible(py, || x.gather(&options));
    fn gather_into(x: MeshTensor, options: ConvertOptions, out: Output) =
        out.fill(py, x.describe().and_then(|whole| whole.convert(&options)), |bytes| x.gather_into(&options, bytes));
    fn distribute(x: Tensor, mesh: Mesh, placements: Placements) =
        interruptible(py, || x.distribute(&mesh, placements.as_deref()));
    fn redistribute(x: MeshTensor, mesh: Mesh, placements: Placements, devices: Option<Vec<i32>>) =
        interruptible(py, || x.redistribute(&mesh, placements.as_deref(), devices.as_deref()));
}
