//! It compiles only if each constant has the type that it is used as.
#![allow(dead_code, non_camel_case_types, non_upper_case_globals)]

include!(env!("BINDINGS"));

fn main() {
    let (values, mut read, mut tensor) = ([1f32, -2.0], [0i8; 2], std::ptr::null_mut());
    // SAFETY: every pointer is live, and as long as is said.
    unsafe {
        let mut desc = tenport_desc_t { struct_size: size_of::<tenport_desc_t>(), ..std::mem::zeroed() };
        (desc.dtype, desc.layout, desc.rank, desc.shape[0]) = (TENPORT_FLOAT32, TENPORT_LAYOUT_ROW_MAJOR, 1, 2);
        assert_eq!(tenport_tensor_create(&desc, values.as_ptr().cast(), 8, &mut tensor), TENPORT_OK);
        assert!(matches!(tenport_tensor_dtype(tensor), TENPORT_FLOAT32));
        assert!(!tenport_hooks_is_listening(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP));
        assert_eq!(tenport_tensor_read(tensor, TENPORT_UINT8, read.as_mut_ptr().cast(), 2), TENPORT_OUT_OF_RANGE);
        assert_eq!(tenport_tensor_read(tensor, TENPORT_INT8, read.as_mut_ptr().cast(), 2), TENPORT_OK);
        tenport_tensor_release(tensor);
    }
    println!("{read:?}");
}
