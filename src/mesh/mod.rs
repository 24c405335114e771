//! Multi-device tensors: a mesh, a placement for each of its axes, and a tensor for each device.

mod grid;
mod movement;
mod redistribute;
mod sharding;
mod tensor;
mod transfer;

pub use grid::Mesh;
pub use sharding::{Placement, Sharding};
pub use tensor::{AnyTensor, MeshTensor};
