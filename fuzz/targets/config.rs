#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| slabline_fuzz::config::check(input));
