//! The header by which herdsim's own clients tell the built-in server who they are.

use crate::model::request::Request;
use crate::units::{KeyedRng, Nanos};

pub const HEADER: &str = "x-herdsim";

pub fn write(request: &Request, out: &mut Vec<u8>) {
    let flags = u8::from(request.new_connection)
        | u8::from(request.keyless) << 1
        | u8::from(request.handshake) << 2;
    for number in [
        request.rng.0,
        request.client.into(),
        request.call.into(),
        request.group.into(),
        flags.into(),
        request.kind.into(),
        request.attempt.into(),
        request.cost.into(),
        // Both halves read one clock. Adding 1 turns "never" into a short 0.
        request.deadline.0.wrapping_add(1),
    ] {
        out.extend(itoa::Buffer::new().format(number).as_bytes());
        out.push(b'.');
    }
}

pub fn read(value: &[u8], idempotent: bool) -> Option<Request> {
    let mut fields = str::from_utf8(value).ok()?.split('.');
    let (rng, client, call) =
        (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (group, flags): (u8, u8) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (kind, attempt) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let cost = fields.next()?.parse().ok()?;
    let deadline: u64 = fields.next()?.parse().ok()?;
    Some(Request {
        deadline: Nanos(deadline.wrapping_sub(1)),
        kind,
        attempt,
        rng: KeyedRng(rng),
        client,
        call,
        cost,
        group,
        new_connection: flags & 1 != 0,
        idempotent,
        keyless: flags & 2 != 0,
        handshake: flags & 4 != 0,
    })
}
