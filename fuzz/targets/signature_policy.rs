#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| bundle_unpacker::fuzz::signature_policy(data));
