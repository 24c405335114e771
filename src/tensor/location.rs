//! Which device a tensor's memory is on, numbered as DLPack numbers devices.

use crate::error::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub kind: i32,
    pub id: i32,
}

const CPU: i32 = 1;
const CUDA_HOST: i32 = 3;
const ROCM_HOST: i32 = 11;
const CUDA_MANAGED: i32 = 13;
const ONE_API: i32 = 14;
const TPU_HOST: i32 = 20;

impl Device {
    pub const CPU: Self = Self { kind: CPU, id: 0 };
    pub const CUDA_KIND: i32 = 2;
    pub const ROCM_KIND: i32 = 10;
    /// DLPack's kDLExtDev, for a backend whose buffers mean nothing to other libraries.
    pub const OPAQUE_KIND: i32 = 12;

    /// Any positive type is carried through, so that devices of a newer DLPack pass too.
    #[inline]
    pub fn new(kind: i32, id: i32) -> Result<Self> {
        ensure!(kind > 0, InvalidArgument, "device type is {kind}; DLPack device types start at 1");
        Ok(Self { kind, id })
    }

    /// Plain or pinned host memory.
    #[inline]
    pub fn is_host(self) -> bool {
        matches!(self.kind, CPU | CUDA_HOST | ROCM_HOST | TPU_HOST)
    }

    /// CUDA's device memory, or its managed memory.
    #[inline]
    pub fn is_cuda(self) -> bool {
        matches!(self.kind, Self::CUDA_KIND | CUDA_MANAGED)
    }

    /// Whether `data` is an address that offsets can be added to, and not a handle.
    pub fn has_addresses(self) -> bool {
        self.is_host() || self.is_cuda() || matches!(self.kind, Self::ROCM_KIND | ONE_API)
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            CPU => write!(f, "cpu:{}", self.id),
            Self::CUDA_KIND => write!(f, "cuda:{}", self.id),
            Self::ROCM_KIND => write!(f, "rocm:{}", self.id),
            Self::OPAQUE_KIND => write!(f, "device:{}", self.id),
            other => write!(f, "device {} of DLPack type {other}", self.id),
        }
    }
}
