#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tenport::fuzz::parts::check(data));
