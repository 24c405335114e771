use super::boundary::{Growable, checked_rank, guard, into_handle, object, output, produce, read_struct, write_struct};
use super::checkpoint::{read_any_tensor, read_path};
use super::conv_plan::tenport_memory_layout_t;
use super::desc::{TENPORT_MAX_RANK, read_desc, tenport_desc_t};
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::feature;
use crate::layout::{Desc, Dims};
use crate::mesh::AnyTensor;
use crate::tensor::Tensor;
use crate::ttnn::tensorbin::{self, CoreRange, Header, MemoryConfig, Options, ShardSpec, Tensorbin};
use std::ffi::c_char;
use std::mem::offset_of;
use std::sync::Arc;

/// The most rectangles of cores that a memory config can have.
pub const TENPORT_MAX_CORE_RANGES: usize = 256;
const _: () = assert!(TENPORT_MAX_CORE_RANGES == tensorbin::MAX_CORE_RANGES);

/// ttnn's BufferType. Later releases may add values.
pub type tenport_buffer_type_t = i32;
/// ttnn's BufferType::DRAM.
pub const TENPORT_BUFFER_TYPE_DRAM: tenport_buffer_type_t = 0;
/// ttnn's BufferType::L1.
pub const TENPORT_BUFFER_TYPE_L1: tenport_buffer_type_t = 1;
/// ttnn's BufferType::SYSTEM_MEMORY.
pub const TENPORT_BUFFER_TYPE_SYSTEM_MEMORY: tenport_buffer_type_t = 2;
/// ttnn's BufferType::L1_SMALL.
pub const TENPORT_BUFFER_TYPE_L1_SMALL: tenport_buffer_type_t = 3;
/// ttnn's BufferType::TRACE.
pub const TENPORT_BUFFER_TYPE_TRACE: tenport_buffer_type_t = 4;

/// ttnn's ShardDistributionStrategy. Later releases may add values.
pub type tenport_shard_strategy_t = i32;
/// Shards go to the cores in turn.
pub const TENPORT_SHARD_STRATEGY_ROUND_ROBIN: tenport_shard_strategy_t = 0;
/// A grid of shards lies on the grid of cores.
pub const TENPORT_SHARD_STRATEGY_GRID: tenport_shard_strategy_t = 1;
/// Each core gets a run of adjacent shards.
pub const TENPORT_SHARD_STRATEGY_CONTIGUOUS: tenport_shard_strategy_t = 2;

/// A rectangle of cores, from the first to the last, both included.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_core_range_t {
    /// The first column.
    pub first_x: u32,
    /// The first row.
    pub first_y: u32,
    /// The last column.
    pub last_x: u32,
    /// The last row.
    pub last_y: u32,
}

/// What one of ttnn's .tensorbin files holds. A tensor alone is enough to save one, for interleaved DRAM. What
/// tenport_tensorbin_open filled can be saved as it is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_tensorbin_t {
    pub struct_size: usize,
    /// The tensor of a file for one device. Exactly one of `tensor` and `mesh_tensor` is not NULL.
    pub tensor: *mut tenport_tensor_t,
    /// The tensor of any other file.
    pub mesh_tensor: *mut tenport_mesh_tensor_t,
    /// The entries of `label`. Default: none.
    pub label_rank: i32,
    /// The entries of `device_mesh`. Default: none.
    pub device_mesh_rank: i32,
    /// Input only: the logical shape that ttnn is to see, for each shard. The padded shape and all the bytes
    /// stay the tensor's. ttnn expects a prepared convolution weight under such a label.
    pub label: [i64; TENPORT_MAX_RANK],
    /// The shape of ttnn's mesh device. The mesh tensor's device ids are then row-major positions in it.
    /// Default: the mesh tensor's own shape, filled in order, with one axis taken as one row.
    pub device_mesh: [i64; TENPORT_MAX_RANK],
    /// This and the fields below are ttnn's MemoryConfig. All but the first two are for sharded layouts.
    pub buffer_type: tenport_buffer_type_t,
    /// Whether and how the tensor is sharded over a chip's cores.
    pub memory_layout: tenport_memory_layout_t,
    /// Nonzero for ShardOrientation::COL_MAJOR.
    pub column_major: u32,
    /// Only for TENPORT_MEMORY_LAYOUT_ND_SHARDED.
    pub shard_strategy: tenport_shard_strategy_t,
    /// Nonzero for ttnn's allocation mode of this name.
    pub per_core_allocation: u32,
    /// Nonzero for ttnn's allocation mode of this name.
    pub range_lockstep_allocation: u32,
    /// The entries of `shard_shape`: 2, except for TENPORT_MEMORY_LAYOUT_ND_SHARDED.
    pub shard_rank: i32,
    /// The entries of `core_ranges`.
    pub core_range_count: u32,
    /// What one core holds.
    pub shard_shape: [i64; TENPORT_MAX_RANK],
    /// The cores that hold shards.
    pub core_ranges: [tenport_core_range_t; TENPORT_MAX_CORE_RANGES],
}

// SAFETY: integers and raw pointers only, without padding.
unsafe impl Growable for tenport_tensorbin_t {}

impl tenport_tensorbin_t {
    fn new(Tensorbin { tensor, device_mesh, memory }: Tensorbin) -> Self {
        let ShardSpec { shape, cores, column_major, strategy } = memory.shards;
        let mut out = Self {
            device_mesh_rank: device_mesh.len() as i32,
            buffer_type: memory.buffer_type.into(),
            memory_layout: memory.layout.into(),
            column_major: column_major.into(),
            shard_strategy: strategy.into(),
            per_core_allocation: memory.per_core_allocation.into(),
            range_lockstep_allocation: memory.range_lockstep_allocation.into(),
            shard_rank: shape.len() as i32,
            core_range_count: cores.len() as u32,
            ..Self::zeroed()
        };
        out.device_mesh[..device_mesh.len()].copy_from_slice(&device_mesh);
        out.shard_shape[..shape.len()].copy_from_slice(&shape);
        for (range, CoreRange { first: [first_x, first_y], last: [last_x, last_y] }) in
            out.core_ranges.iter_mut().zip(cores)
        {
            *range = tenport_core_range_t { first_x, first_y, last_x, last_y };
        }
        match tensor {
            AnyTensor::Single(tensor) => out.tensor = into_handle(tensor),
            AnyTensor::Mesh(tensor) => out.mesh_tensor = into_handle(tensor),
        }
        out
    }

    fn options(&self) -> Result<Options> {
        let given = |values: &[i64], rank, name| -> Result<_> {
            ensure!(rank != 0 || values[0] == 0, InvalidArgument, "{name} is 0, but its array is set");
            Ok(Some(Dims::from_slice(&values[..checked_rank(rank, name)?])).filter(|values| !values.is_empty()))
        };
        let count = self.core_range_count as usize;
        let ranges = self.core_ranges.get(..count).ok_or_else(|| {
            error!(InvalidArgument, "core_range_count is {count}; the limit is {TENPORT_MAX_CORE_RANGES}")
        })?;
        let cores = ranges.iter().map(|at| CoreRange { first: [at.first_x, at.first_y], last: [at.last_x, at.last_y] });
        let memory = MemoryConfig {
            buffer_type: code(self.buffer_type.into(), "buffer_type")?,
            layout: code(self.memory_layout.into(), "memory_layout")?,
            shards: ShardSpec {
                shape: given(&self.shard_shape, self.shard_rank, "shard_rank")?.unwrap_or_default(),
                cores: cores.collect(),
                column_major: self.column_major != 0,
                strategy: code(self.shard_strategy.into(), "shard_strategy")?,
            },
            per_core_allocation: self.per_core_allocation != 0,
            range_lockstep_allocation: self.range_lockstep_allocation != 0,
        };
        let label = given(&self.label, self.label_rank, "label_rank")?;
        Ok(Options { label, device_mesh: given(&self.device_mesh, self.device_mesh_rank, "device_mesh_rank")?, memory })
    }
}

fn code<T: TryFrom<i64>>(value: i64, name: &str) -> Result<T> {
    value.try_into().map_err(|_| error!(InvalidArgument, "{name} is {value}, which is none of its values"))
}

/// Opens a .tensorbin file and checks its whole header. The caller releases `out->tensor` and `out->mesh_tensor`.
/// A file for one device gives a tensor. Any other gives a mesh tensor with ttnn's distribution shape and placements.
///
/// The file is mapped as tenport_checkpoint_open maps one. Only transposed tiles are copied, into ordinary ones,
/// and their block floats become bfloat16. Padded row-major rows give strides.
///
/// Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (truncated, damaged or of another kind),
/// TENPORT_UNSUPPORTED (from a newer ttnn), TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensorbin_open(
    path: *const c_char,
    out: *mut tenport_tensorbin_t,
) -> tenport_status_t {
    guard(|| {
        write_struct(out, "out", &tenport_tensorbin_t::zeroed())?;
        feature::FILES.require()?;
        let holds_handles = out.cast::<usize>().read() >= offset_of!(tenport_tensorbin_t, label_rank);
        ensure!(holds_handles, InvalidArgument, "out->struct_size leaves no room for the tensors");
        write_struct(out, "out", &tenport_tensorbin_t::new(tensorbin::open(read_path(path, "path")?)?))
    })
}

/// Saves a .tensorbin file, which replaces `path` atomically, as tenport_checkpoint_save does.
///
/// Tiles keep their padding, and strided tensors are stored row-major. Replicas are stored once. ttnn has no
/// per-device placement, so such an axis shards dimension 0, as in ttnn's own from_host_shards. A memory config
/// that does not fit the tensor is an invalid argument.
///
/// Errors: TENPORT_UNSUPPORTED (a dtype that the format lacks, an empty tensor, or shards that differ in shape
/// or layout), and those of tenport_checkpoint_save.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensorbin_save(
    path: *const c_char,
    contents: *const tenport_tensorbin_t,
) -> tenport_status_t {
    guard(|| {
        feature::FILES.require()?;
        let contents = read_struct(contents, "contents")?;
        let tensor = read_any_tensor(contents.tensor, contents.mesh_tensor, "contents")?;
        tensorbin::save(read_path(path, "path")?, &tensor, &contents.options()?)
    })
}

/// The start of a .tensorbin file as a uint8 tensor, for a caller that makes the shards' bytes itself. They
/// follow in the mesh's order, each at a multiple of 64 bytes, without absent shards and later replicas.
///
/// `shard` describes each of them. `contents->tensor` is ignored, and a mesh tensor gives only its mesh, its
/// placements and which shards are absent. `out_file_size` receives the size of the whole file.
///
/// Errors: TENPORT_UNSUPPORTED, as tenport_tensorbin_save.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensorbin_make_header(
    contents: *const tenport_tensorbin_t,
    shard: *const tenport_desc_t,
    out: *mut *mut tenport_tensor_t,
    out_file_size: *mut usize,
) -> tenport_status_t {
    produce(out, || {
        feature::FILES.require()?;
        let (contents, file_size) = (read_struct(contents, "contents")?, output(out_file_size, "out_file_size")?);
        let spread = object(contents.mesh_tensor, "mesh_tensor").ok();
        let header =
            Header::new(&read_desc(shard, "shard")?, spread.as_deref().map(Arc::as_ref), &contents.options()?)?;
        file_size.write(header.file_size);
        Tensor::from_bytes(Desc::row_major(DType::UINT8, &[header.bytes.len() as i64])?, &header.bytes)
    })
}
