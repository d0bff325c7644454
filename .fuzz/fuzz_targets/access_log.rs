#![no_main]

use herdsim::inspect::access_log::{Import, Importer, Keep, Key, Options, Placing};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The first line is the format.
    let (format, log) = bytes.split_at(bytes.iter().position(|b| *b == b'\n').unwrap_or(0));
    let format = String::from_utf8_lossy(format);
    let Ok(importer) = Importer::new(Options {
        formats: vec![if format.is_empty() { "combined".into() } else { format.into() }],
        key: Key::Address,
        keep_keys: false,
        path: None,
        window: i64::MIN..i64::MAX,
        skip_refused: false,
        keep: Keep::Query,
    }) else {
        return;
    };
    let mut import = Import::default();
    if importer.read("fuzz", log, &mut import).is_ok() && import.calls.count() > 0 {
        let (calls, mut csv) = (import.calls.count(), Vec::new());
        import.calls.write(Placing::Start, &mut csv).unwrap();
        let trace = herdsim::scenario::trace::parse(str::from_utf8(&csv).unwrap()).unwrap();
        assert_eq!(trace.calls.len() as u64, calls);
    }
});
