//! Any DLPack tensor is refused and stays the caller's, or is read as DLPack defines and deleted once.

use super::calls::*;
use super::input::Input;
use crate::capi::dlpack::*;
use crate::dlpack::abi::*;
use crate::dtype::DType;
use crate::naive::indices;
use crate::tensor::{Device, TensorRef};
use std::cell::Cell;
use std::ptr;

unsafe extern "C" fn delete_versioned(managed: *mut DLManagedTensorVersioned) {
    (*(*managed).manager_ctx.cast::<Cell<u32>>()).update(|calls| calls + 1);
}

unsafe extern "C" fn delete_legacy(managed: *mut DLManagedTensor) {
    (*(*managed).manager_ctx.cast::<Cell<u32>>()).update(|calls| calls + 1);
}

/// A tensor that is small enough to be given real memory, worked out from DLPack's rules alone.
struct Backed {
    strides: Vec<i64>,
    stored_bits: i64,
    /// Exactly the bytes that the elements touch.
    bytes: Vec<u8>,
    /// Where element `[0, …, 0]` is in them.
    first_byte: i64,
}

impl Backed {
    fn new(input: &mut Input, shape: &[i64], strides: Option<&[i64]>, stored_bits: i64) -> Option<Self> {
        let count = shape.iter().try_fold(1i64, |count, &n| count.checked_mul(n.max(1)).filter(|_| n >= 0))?;
        if count > MAX_ELEMENTS as i64 || count * stored_bits > 8 * MAX_BYTES as i64 {
            return None;
        }
        let row_major = || (1..=shape.len()).map(|dim| shape[dim..].iter().product()).collect();
        let strides = strides.map_or_else(row_major, <[i64]>::to_vec);
        if shape.contains(&0) {
            return Some(Self { strides, stored_bits, bytes: Vec::new(), first_byte: 0 });
        }
        let reaches = shape.iter().zip(&strides).map(|(&n, &by)| i128::from(n - 1) * i128::from(by));
        let reaches = reaches.map(|elements| elements * i128::from(stored_bits));
        let low = reaches.clone().filter(|&bits| bits < 0).sum::<i128>().div_euclid(8);
        let high = (reaches.filter(|&bits| bits > 0).sum::<i128>() + i128::from(stored_bits) + 7) / 8;
        let len = usize::try_from(high - low).ok().filter(|&len| len <= MAX_BYTES)?;
        Some(Self { strides, stored_bits, bytes: input.contents(len), first_byte: -low as i64 })
    }

    fn element(&self, index: &[i64], bits: usize) -> Vec<bool> {
        let position: i64 = index.iter().zip(&self.strides).map(|(at, stride)| at * stride).sum();
        let first = (self.first_byte * 8 + position * self.stored_bits) as usize;
        (first..first + bits).map(|bit| self.bytes[bit / 8] >> (bit % 8) & 1 == 1).collect()
    }
}

pub fn check(data: &[u8]) {
    let input = &mut Input::new(data);
    let (legacy, dtype, mut shape) = (input.any::<bool>(), input.dtype(), input.shape());
    let mut strides = input.any::<bool>().then(|| input.strides(&shape));
    let flags = if legacy { 0 } else { input.number(&[0, 1, 2, 4, 5]) as u64 };
    let bits = usize::from(dtype.bits) * usize::from(dtype.lanes);
    let padded = flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED != 0;
    let stored_bits = if padded { bits.next_multiple_of(8) } else { bits };
    let mut backed = Backed::new(input, &shape, strides.as_deref(), stored_bits as i64);

    let device = DLDevice { device_type: input.number(&[1, 1, 1, 1, 2, 3, 4, 13]) as i32, device_id: input.any() };
    let on_host = Device { kind: device.device_type, id: 0 }.is_host();
    let byte_offset = input.number(&[0, 0, 1, 32]) as u64;
    let mut options = tenport_import_options_t {
        copy: input.number(&[0, 1, 2]) as i32,
        require_contiguous: input.flag(),
        alignment: input.number(&[0, 0, 1, 64, 4096]) as usize,
        ..unsafe { init() }
    };
    let address = match &mut backed {
        Some(backed) if on_host => {
            backed.bytes.as_mut_ptr().wrapping_offset(backed.first_byte as isize).wrapping_sub(byte_offset as usize)
        }
        // Nothing is there, so reading it crashes.
        _ => ptr::without_provenance_mut(input.number(&[4096, -4096, 0]) as usize),
    };
    if on_host && backed.is_none() {
        options.copy = TENPORT_COPY_NEVER;
    }
    let dl_tensor = DLTensor {
        data: address.cast(),
        device,
        ndim: if input.rarely() { input.pick(&[-1, 65, i32::MIN, i32::MAX]) } else { shape.len() as i32 },
        dtype: DLDataType { code: dtype.code, bits: dtype.bits, lanes: dtype.lanes },
        shape: if input.rarely() { ptr::null_mut() } else { shape.as_mut_ptr() },
        strides: strides.as_mut().map_or(ptr::null_mut(), Vec::as_mut_ptr),
        byte_offset,
    };
    let version = DLPackVersion { major: if legacy { 1 } else { input.number(&[1]) as u32 }, minor: input.any() };

    let deletions = Cell::new(0u32);
    let manager_ctx = (&raw const deletions).cast_mut().cast();
    let mut old = DLManagedTensor { dl_tensor, manager_ctx, deleter: Some(delete_legacy) };
    let mut new = DLManagedTensorVersioned { version, manager_ctx, deleter: Some(delete_versioned), flags, dl_tensor };
    let imported: Option<TensorRef> = unsafe {
        produced(|out| match legacy {
            true => tenport_dlpack_import_legacy(&mut old, &options, out),
            false => tenport_dlpack_import(&mut new, &options, out),
        })
    };

    let well_formed = version.major == 1
        && (0..=64).contains(&dl_tensor.ndim)
        && (shape.is_empty() || !dl_tensor.shape.is_null())
        && shape.iter().all(|&extent| extent >= 0)
        && DType::new(dtype.code, dtype.bits, dtype.lanes).is_ok_and(|dtype| !dtype.is_encoded());
    let backed = backed.filter(|_| on_host);
    let Some(tensor) = imported else {
        assert_eq!(deletions.get(), 0);
        let modest =
            byte_offset < 4096 && address.addr() < usize::MAX / 2 && [0, 1, 64, 4096].contains(&options.alignment);
        let may_copy = [TENPORT_COPY_IF_NEEDED, TENPORT_COPY_ALWAYS].contains(&options.copy);
        assert!(!(well_formed && backed.is_some() && modest && may_copy), "refused: {}", last_error());
        return;
    };
    assert!(well_formed && tensor.desc().shape() == shape);
    assert!(options.require_contiguous == 0 || tensor.desc().is_contiguous());
    let readable = backed.is_some() && is_tiny(&tensor);
    if let Some(backed) = backed.as_ref().filter(|_| readable && tensor.desc().count() > 0) {
        assert!(tensor.memory().data.addr().is_multiple_of(options.alignment.max(1)));
        let due: Vec<_> = indices(&shape).map(|index| backed.element(&index, bits)).collect();
        assert!(elements(&tensor) == due, "{:?}", tensor.desc());
    }
    let copy = if on_host && backed.is_none() { TENPORT_COPY_NEVER } else { input.pick(&[0, 1, 2]) };
    if let Some(again) = unsafe { round_trip(&tensor, input.any(), copy) } {
        assert_eq!((again.desc().shape(), again.desc().dtype()), (&shape[..], tensor.desc().dtype()));
        assert!(!readable || elements(&again) == elements(&tensor), "{:?}", tensor.desc());
    }
    drop(tensor);
    assert_eq!(deletions.get(), 1);
}

/// Whatever is exported can be imported.
unsafe fn round_trip(tensor: &TensorRef, legacy: bool, copy: tenport_copy_policy_t) -> Option<TensorRef> {
    let (mut old, mut new) = (ptr::null_mut(), ptr::null_mut());
    let exported = succeeds(match legacy {
        true => tenport_dlpack_export_legacy(handle(tensor), copy, &mut old),
        false => tenport_dlpack_export(handle(tensor), copy, &mut new),
    });
    let import = |out| match legacy {
        true => tenport_dlpack_import_legacy(old, ptr::null(), out),
        false => tenport_dlpack_import(new, ptr::null(), out),
    };
    exported.then(|| produced(import).unwrap_or_else(|| panic!("{}", last_error())))
}
