//! Every exported function, one file per noun, in the header's order. The comments become the header's.
//! A comment of the form `Title: Summary.` below starts a section there, and is its line in the table of contents.
//!
//! Each function is unsafe for the one reason that `boundary` states, and holds no logic.
#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

pub(crate) mod boundary;
mod numbers;

/// Statuses and errors: What a call that can fail returns, and its message.
pub mod status;

pub mod callback;

/// The library: Its version, its kernel set and its thread count.
pub mod library;

/// Executors: Lend your own threads to long calls, and watch or cancel them.
pub mod executor;

/// Dtypes: Element types and their names.
pub mod dtype;

/// Descriptions: A tensor's dtype, shape and layout, without its data.
pub mod desc;

/// Layout notation: Read and write layouts as oneDNN, TVM, cuDNN and XLA spell them.
pub mod layout;

/// Tensors: Create or wrap a tensor, and ask its dtype, shape, strides and data.
pub mod tensor;

/// Views: Permute, slice, reshape and broadcast without a copy.
pub mod view;

/// Conversions: Change a tensor's dtype and layout in one pass.
pub mod convert;

/// Lazy values: Scale, quantise, join and fold tensors as they are read.
pub mod lazy;

pub mod fold;

/// DLPack: Take tensors from any framework, and hand them back.
pub mod dlpack;

pub mod dltensor;

pub mod function;

/// Meshes: Grids of devices, and placements along their axes.
pub mod mesh;

/// Mesh tensors: Shard, reshard and gather a tensor.
pub mod mesh_tensor;

/// Events: Wait for a transfer, or be called when it ends.
pub mod event;

/// Device contexts: A backend's devices, and how they store tensors.
pub mod context;

/// Transfers: Upload, download and copy between devices.
pub mod context_transfer;

/// Custom backends: Make a context of a runtime's own callbacks.
pub mod backend;

/// PJRT: Make a context of a PJRT plugin or client.
pub mod pjrt;

/// Packed weights: Biases, sums and scales that lie beside a prepared weight.
pub mod packing;

/// Convolution weights: Prepare a grouped weight and its bias for a kernel.
pub mod conv;

/// Plans for ttnn: Find the weight layout that ttnn expects for a layer.
pub mod conv_plan;

/// Programs: Plan a conversion once, and run it many times.
pub mod program;

/// Comparisons: Measure how two tensors differ.
pub mod compare;

/// Checkpoints: Open safetensors and GGUF files, and save safetensors.
pub mod checkpoint;

/// Tensorbin files: Open and save ttnn's cache files.
pub mod tensorbin;

/// Announcements: How a runtime describes an op and gives its operands.
pub mod attribute;

pub mod announcement;

/// Ops: What a callback can ask and change.
pub mod op;

/// Hooks: Subscribe to ops, and announce them.
pub mod hooks;

/// Dumps: Save a run's ops, and replay them.
pub mod dump;

pub mod replay;

/// Diffs: Find the first wrong op of a run.
pub mod diff;
