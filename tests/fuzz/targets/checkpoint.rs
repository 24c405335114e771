#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tenport_fuzz::checkpoint::check(data));
