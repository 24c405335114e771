//! Op callbacks: the two examples together, the stress test under a sanitizer, and what an announcement allocates.
// Its unsafe functions only pass on what the C ABI or the allocator promised them.
#![allow(unsafe_op_in_unsafe_fn)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;
use std::process::Command;
use std::ptr::{null, null_mut};
use tenport::capi::{announcement::*, convert::*, desc::*, dtype::*, hooks::*, op::*, status::*, tensor::*};

#[test]
fn the_frontend_names_the_faulty_op_and_repairs_the_run() {
    let runtime = support::build("libexample_runtime.so", &["examples/cpp/runtime.cpp"], &["-shared", "-fPIC"]);
    let frontend = support::build("find_fault", &["examples/c/find_fault.c"], &[runtime.to_str().unwrap()]);

    let healthy = support::run(support::program(&frontend).arg("none"));
    assert!(healthy.matches("pcc").count() == 4 && !healthy.contains("wrong"), "{healthy}");
    for op in ["grouped_conv", "depthwise_conv", "relu", "max_with_index"] {
        let printed = support::run(support::program(&frontend).arg(op));
        let (before, after) = printed.split_once(&format!("The first wrong op is {op}.")).expect(&printed);
        assert!(before.contains("results are wrong") && after.contains("results are right"), "{printed}");
        assert_eq!(after.matches("replaced").count(), 1, "{printed}");
    }
}

/// The sanitizer sees the test's own memory, such as a call after the destructor, and every leak and bad free.
#[test]
fn the_stress_test_is_clean_under_address_sanitizer() {
    let flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
    support::run(&mut Command::new(support::build("hooks_stress_asan", &["capi_tests/hooks_stress.c"], &flags)));
}

struct Counting;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: it only counts on the way to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        System.dealloc(pointer, layout)
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const SIDE: usize = 2048;

unsafe extern "C" fn fetch(
    tensor: *mut c_void,
    _: *const tenport_operand_t,
    shards: *mut *mut tenport_tensor_t,
    _: usize,
) -> tenport_status_t {
    shards.write(tenport_tensor_retain(tensor.cast()));
    TENPORT_OK
}

unsafe extern "C" fn add_element_count(sum: *mut c_void, op: *mut tenport_op_t) -> tenport_status_t {
    *sum.cast::<i64>() += (*(*(*tenport_op_info(op)).outputs).desc).element_count;
    TENPORT_OK
}

unsafe extern "C" fn read_output(buffer: *mut c_void, op: *mut tenport_op_t) -> tenport_status_t {
    let mut tensor = null_mut();
    tenport_op_fetch(op, (*tenport_op_info(op)).outputs, &mut tensor);
    let status = tenport_tensor_read(tensor, tenport_dtype_t::default(), buffer, SIDE * SIDE * 4);
    tenport_tensor_release(tensor);
    status
}

/// The bytes that the second announcement of a large tiled output allocates.
fn allocated_by(callback: tenport_op_callback_t, user_data: *mut c_void) -> usize {
    // SAFETY: these are the calls that a C runtime would make.
    unsafe {
        let mut desc = tenport_desc_t { struct_size: size_of::<tenport_desc_t>(), rank: 2, ..std::mem::zeroed() };
        desc.shape[..2].fill(SIDE as i64);
        tenport_dtype_parse(c"bfloat8_b".as_ptr(), &mut desc.dtype);
        let mut handle = null_mut();
        assert_eq!(tenport_tensor_create_zeros(&desc, &mut handle), TENPORT_OK);
        assert_eq!(tenport_tensor_describe(handle, &mut desc), TENPORT_OK);
        let output = tenport_operand_t {
            id: 1,
            desc: &desc,
            mesh: null(),
            placements: null(),
            runtime_data: null_mut(),
            extension: null(),
        };
        let struct_size = size_of::<tenport_op_info_t>();
        let info = tenport_op_info_t { struct_size, outputs: &output, output_count: 1, ..std::mem::zeroed() };
        let struct_size = size_of::<tenport_operand_provider_t>();
        let provider =
            tenport_operand_provider_t { struct_size, fetch: Some(fetch), store: None, user_data: handle.cast() };

        let mut hooks = null_mut();
        tenport_hooks_create(&mut hooks);
        tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, callback, user_data, None, null_mut());
        let [_, second] = [(); 2].map(|()| {
            ALLOCATED.set(0);
            assert_eq!(tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider), TENPORT_OK);
            ALLOCATED.get()
        });
        tenport_hooks_release(hooks);
        tenport_tensor_release(handle);
        second
    }
}

#[test]
fn reading_descriptions_allocates_nothing() {
    let mut sum = 0i64;
    assert_eq!(allocated_by(Some(add_element_count), (&raw mut sum).cast()), 0);
    assert_eq!(sum as usize, 2 * SIDE * SIDE);
}

#[test]
fn reading_tiles_into_a_buffer_makes_no_copy_of_them() {
    let mut values = vec![1f32; SIDE * SIDE];
    let allocated = allocated_by(Some(read_output), values.as_mut_ptr().cast());
    assert!((1..SIDE * SIDE / 4).contains(&allocated), "{allocated}");
    assert!(values.iter().all(|&value| value == 0.0));
}
