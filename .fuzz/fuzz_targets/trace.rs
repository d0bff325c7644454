#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(trace) = herdsim::scenario::trace::parse(text) {
        assert!(trace.calls.is_sorted_by_key(|call| call.0));
        assert!(trace.calls.iter().all(|call| call.1 < trace.clients()));
    }
});
