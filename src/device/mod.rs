//! Device contexts: asynchronous transfers between the host and the devices of a backend.
//!
//! A backend only moves stored bytes. Waiting, converting and staging are the same for all of them:
//!
//! ```text
//! wait for events -> fetch, if on a device -> convert, if needed -> store, if for a device -> ready
//! ```

mod format;

mod backend;
mod in_flight;

mod host;

mod allocation;
mod context;

mod job;
mod staging;

mod cuda;

mod fetch;
mod store;

mod download;
mod storage;
mod upload;

pub mod pjrt;

pub use allocation::Allocation;
pub use backend::{Backend, DeviceBuffer, DeviceInfo, Part, Pointer, Transfer};
pub use context::{Context, LayoutPolicy};
pub use cuda::CudaBackend;
pub use download::{download, download_into, read};
pub use format::{Format, Stored};
pub use host::HostBackend;
pub use job::Request;
pub use storage::wait_buffer;
pub use upload::transfer_to;
