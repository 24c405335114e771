//! Another Rust library of the same program, which allocates and unwinds.

#[unsafe(no_mangle)]
pub extern "C" fn other_catches_its_panic(index: usize) -> bool {
    std::panic::catch_unwind(|| vec![0u8; index][index]).is_err()
}
