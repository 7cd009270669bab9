//! Fuzzes the parser of upload requests.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    muster_fuzz::upload(bytes);
});
