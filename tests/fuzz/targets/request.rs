//! Fuzzes the parser of scheduler requests.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    muster_fuzz::request(bytes);
});
