#![no_main]

use herdsim::engine::live::{Fetched, Framing};

fn read(wire: &[u8], piece: usize) -> Option<Fetched> {
    let (mut framing, mut reply) = (Framing::default(), Fetched::default());
    for bytes in wire.chunks(piece) {
        if framing.feed(bytes, &mut reply).ok()? {
            return Some(reply);
        }
    }
    framing.ends_at_close().then_some(reply)
}

libfuzzer_sys::fuzz_target!(|wire: &[u8]| {
    assert_eq!(read(wire, 3), read(wire, wire.len().max(1)));
});
