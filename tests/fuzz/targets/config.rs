//! Fuzzes the parsers of configuration files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    muster_fuzz::config(bytes);
});
