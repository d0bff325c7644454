//! Finds where an HTTP/1.1 reply ends (RFC 9112 section 6.3). No I/O, and bounded memory.

use std::mem::MaybeUninit;

use httparse::{ParserConfig, Status};

use super::failure::ReplyProgress;

/// The longest head, as in curl, and so the longest chunk-size line or trailer line.
pub const HEAD_BYTES: usize = 300 << 10;
/// A head with more headers than this is parsed on the heap.
const USUAL_HEADERS: usize = 128;
/// A reply that states no length is taken to have no end once it is longer than this.
pub const REPLY_BYTES: u64 = 64 << 20;
pub const ENDLESS: &str = "the reply states no length, and goes on past 64 MiB";

/// Takes a reply as it arrives.
pub trait ReplySink {
    /// Header names come in any letter case.
    fn head<'a>(&mut self, status: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>);
    fn body(&mut self, bytes: &[u8]);
    /// What came after the reply's end, which after a 101 begins the new protocol.
    fn surplus(&mut self, _bytes: &[u8]) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expect {
    Head,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    Close,
    Nothing,
}

#[derive(Debug)]
pub struct Framing {
    expect: Expect,
    /// The reply to HEAD has no body, whatever its headers say.
    head_only: bool,
    /// The start of a head or a line that has not all arrived.
    partial: Vec<u8>,
    received: u64,
    /// The most of a reply that states no length.
    limit: u64,
    keep_alive: bool,
}

type Step = Result<Option<usize>, &'static str>;

impl Default for Framing {
    fn default() -> Self {
        Self {
            expect: Expect::Head,
            head_only: false,
            partial: Vec::new(),
            received: 0,
            limit: REPLY_BYTES,
            keep_alive: false,
        }
    }
}

impl Framing {
    /// For the reply to a HEAD request.
    pub fn head_only() -> Self {
        Self { head_only: true, ..Self::default() }
    }

    /// For a reply that is passed on as it comes, and so may go on for ever.
    pub fn without_limit(self) -> Self {
        Self { limit: u64::MAX, ..self }
    }

    /// Takes the next bytes. True once the reply is whole.
    pub fn feed(&mut self, bytes: &[u8], sink: &mut impl ReplySink) -> Result<bool, &'static str> {
        self.received += bytes.len() as u64;
        if self.received > self.limit && !matches!(self.expect, Expect::Body(_)) {
            return Err(ENDLESS);
        }
        let mut joined = std::mem::take(&mut self.partial);
        let mut rest = bytes;
        if !joined.is_empty() {
            joined.extend(bytes);
            rest = &joined;
        }
        while !rest.is_empty() && self.expect != Expect::Nothing {
            match self.step(rest, sink)? {
                Some(used) => rest = &rest[used..],
                None if rest.len() > HEAD_BYTES => {
                    return Err("the reply's head is longer than 300 KiB");
                }
                None => {
                    self.partial = rest.to_vec();
                    return Ok(false);
                }
            }
        }
        // Bytes beyond the end would be taken for the next reply.
        if !rest.is_empty() {
            self.keep_alive = false;
            sink.surplus(rest);
        }
        Ok(self.expect == Expect::Nothing)
    }

    pub fn progress(&self) -> ReplyProgress {
        if self.received > 0 { ReplyProgress::Begun } else { ReplyProgress::NotBegun }
    }

    /// Whether the connection's closing is the reply's proper end.
    pub fn ends_at_close(&self) -> bool {
        self.expect == Expect::Close
    }

    pub fn keeps_alive(&self) -> bool {
        self.keep_alive
    }

    /// Returns how many bytes it used, or `None` if it needs more to go on.
    fn step(&mut self, bytes: &[u8], sink: &mut impl ReplySink) -> Step {
        let mut body = |left: u64, more: fn(u64) -> Expect, after| {
            let used = left.min(bytes.len() as u64);
            sink.body(&bytes[..used as usize]);
            (used as usize, if used == left { after } else { more(left - used) })
        };
        let (used, expect) = match self.expect {
            Expect::Head => {
                return self.head(
                    bytes,
                    &mut [const { MaybeUninit::uninit() }; USUAL_HEADERS],
                    sink,
                );
            }
            Expect::Body(left) => body(left, Expect::Body, Expect::Nothing),
            Expect::Chunk(left) => body(left, Expect::Chunk, Expect::ChunkEnd),
            Expect::Close | Expect::Nothing => body(u64::MAX, |_| Expect::Close, Expect::Close),
            Expect::ChunkSize => match line(bytes) {
                None => return Ok(None),
                Some((line, used)) => match chunk_size(line) {
                    None => return Err("a chunk's size is not a number"),
                    Some(0) => (used, Expect::Trailer),
                    Some(size) => (used, Expect::Chunk(size)),
                },
            },
            Expect::ChunkEnd => match bytes {
                [b'\r'] => return Ok(None),
                [b'\r', b'\n', ..] => (2, Expect::ChunkSize),
                [b'\n', ..] => (1, Expect::ChunkSize),
                _ => return Err("a chunk is longer than its size"),
            },
            Expect::Trailer => match line(bytes) {
                None => return Ok(None),
                Some((b"", used)) => (used, Expect::Nothing),
                Some((_, used)) => (used, Expect::Trailer),
            },
        };
        self.expect = expect;
        Ok(Some(used))
    }

    fn head<'a>(
        &mut self,
        bytes: &'a [u8],
        space: &mut [MaybeUninit<httparse::Header<'a>>],
        sink: &mut impl ReplySink,
    ) -> Step {
        let mut reply = httparse::Response::new(&mut []);
        // What curl accepts: RFC 9112 sections 5.1 and 5.2, and lines that are no headers at all.
        let parsed = ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .allow_space_before_first_header_name(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut reply, bytes, space);
        let used = match parsed {
            Ok(Status::Complete(used)) => used,
            Err(httparse::Error::TooManyHeaders) => {
                let lines = bytes.split(|byte| *byte == b'\n').count();
                return self.head(bytes, &mut Box::new_uninit_slice(lines), sink);
            }
            Ok(Status::Partial) => return Ok(None),
            Err(_) => {
                return Err("the reply is not HTTP/1.1. Check the port, https:// and --http2");
            }
        };
        let status = match reply.code.unwrap_or_default() {
            ..100 => return Err("the reply's status is below 100"),
            100 | 102..200 => return Ok(Some(used)),
            status => status,
        };
        let (mut length, mut chunked, mut close) = (None, None, false);
        self.keep_alive = reply.version == Some(1);
        for header in reply.headers.iter() {
            let mut items = header.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
            if header.name.eq_ignore_ascii_case("content-length") {
                for item in items {
                    let digits = str::from_utf8(item).ok().filter(|text| !text.starts_with('+'));
                    let given = digits
                        .and_then(|text| text.parse::<u64>().ok())
                        .ok_or("Content-Length is not a number")?;
                    if *length.get_or_insert(given) != given {
                        return Err("the reply has two lengths");
                    }
                }
            } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
                chunked = items.next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
            } else if header.name.eq_ignore_ascii_case("connection") {
                for item in items {
                    close |= item.eq_ignore_ascii_case(b"close");
                    self.keep_alive |= item.eq_ignore_ascii_case(b"keep-alive");
                }
            }
        }
        self.expect = match (chunked, length) {
            _ if self.head_only || matches!(status, 101 | 204 | 304) => Expect::Nothing,
            (Some(true), _) => Expect::ChunkSize,
            (None, Some(0)) => Expect::Nothing,
            (None, Some(length)) => Expect::Body(length),
            _ => Expect::Close,
        };
        // After 101 it is no longer HTTP, and HTTP/1.0 has no chunks (RFC 9112 section 6.1).
        close |= status == 101 || (chunked.is_some() && reply.version == Some(0));
        self.keep_alive &= !close && self.expect != Expect::Close;
        sink.head(status, reply.headers.iter().map(|header| (header.name, header.value)));
        Ok(Some(used))
    }
}

/// The first line, which may end in a bare LF, and the bytes that it takes.
fn line(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let line = &bytes[..bytes.iter().position(|byte| *byte == b'\n')?];
    Some((line.strip_suffix(b"\r").unwrap_or(line), line.len() + 1))
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(line.split(|byte| *byte == b';').next()?).ok()?.trim_end();
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, Empty};
    use hyper_util::rt::TokioIo;
    use proptest::prelude::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::super::Fetched;
    use super::*;

    /// The status and body that we find in `wire`, fed `piece` bytes at a time and then closed.
    fn ours(wire: &[u8], piece: usize) -> Option<(u16, Vec<u8>)> {
        let (mut framing, mut reply) = (Framing::default(), Fetched::default());
        for bytes in wire.chunks(piece) {
            if framing.feed(bytes, &mut reply).ok()? {
                return Some((reply.status, reply.body));
            }
        }
        framing.ends_at_close().then_some((reply.status, reply.body))
    }

    fn hypers(wire: &[u8]) -> Option<(u16, Vec<u8>)> {
        let wire = wire.to_vec();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (near, mut far) = tokio::io::duplex(1 << 20);
            tokio::spawn(async move {
                _ = far.read(&mut [0; 1024]).await;
                far.write_all(&wire).await
            });
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
            tokio::spawn(connection);
            let reply =
                sender.send_request(http::Request::new(Empty::<bytes::Bytes>::new())).await.ok()?;
            Some((reply.status().as_u16(), reply.collect().await.ok()?.to_bytes().to_vec()))
        })
    }

    const REPLIES: [&str; 16] = [
        "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 429 Too Many\r\ncontent-length: 2, 2\r\nContent-Length: 2\r\n\r\nnoEXTRA",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nabc",
        "HTTP/1.1 200 OK\r\nContent-Length: +2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nT: 1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nto the end",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nabc\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nfffffffffffffffff\r\n",
        "HTTP/1.0 503 Busy\r\n\r\nuntil close",
        "HTTP/1.1 204 None\r\nContent-Length: 9\r\n\r\n",
        "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx",
        "HTTP/1.1 200\nContent-Length: 1\n\nx",
        "SSH-2.0-OpenSSH\r\n",
    ];

    #[test]
    fn agrees_with_hyper_however_a_reply_is_split_or_cut_short() {
        for reply in REPLIES.map(str::as_bytes) {
            for wire in (1..=reply.len()).map(|length| &reply[..length]) {
                let expected = hypers(wire);
                for piece in [1, 2, 7, wire.len()] {
                    assert_eq!(
                        ours(wire, piece),
                        expected,
                        "{:?} in pieces of {piece}",
                        str::from_utf8(wire)
                    );
                }
            }
        }
    }

    #[test]
    fn reads_the_untidy_replies_that_curl_reads() {
        let many = "Set-Cookie: a=1\r\n".repeat(2000);
        let long = format!("Link: {}\r\n", "x".repeat(90_000));
        for lines in
            ["X: a;\r\n  b\r\n", "X-Name : a\r\n", "X Y: a\r\n", "X: \x01\r\n", &many, &long]
        {
            let wire = format!("HTTP/1.1  200 OK\r\n{lines}Content-Length : 2\r\n\r\nabEXTRA");
            assert_eq!(ours(wire.as_bytes(), 4096), Some((200, b"ab".to_vec())), "{lines:.40}");
        }
        let bare = b"HTTP/1.1 200 OK\nTransfer-Encoding:\n chunked\n\n2 \nab\n0\nT: 1\n\n";
        assert_eq!(ours(bare, 1), Some((200, b"ab".to_vec())));
    }

    #[test]
    fn a_reply_that_states_its_length_may_be_of_any_size() {
        let (mut framing, mut reply) = (Framing::default(), Fetched::default());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 100 << 20);
        assert_eq!(framing.feed(head.as_bytes(), &mut reply), Ok(false));
        let piece = vec![0; 1 << 20];
        assert_eq!((0..100).map(|_| framing.feed(&piece, &mut reply)).last(), Some(Ok(true)));
    }

    #[test]
    fn keeps_a_connection_only_when_it_is_safe_to() {
        let keeps = |wire: &str| {
            let mut framing = Framing::default();
            framing.feed(wire.as_bytes(), &mut Fetched::default()).unwrap();
            framing.keeps_alive()
        };
        assert!(keeps("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
        assert!(keeps("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n"));
        assert!(!keeps("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"));
        assert!(!keeps("HTTP/1.1 200 OK\r\nConnection: x, close\r\nContent-Length: 0\r\n\r\n"));
        assert!(!keeps("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nextra"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_reply_reads_the_same_in_any_pieces(which in 0..REPLIES.len(), place: prop::sample::Index, byte: u8) {
            let mut wire = REPLIES[which].as_bytes().to_vec();
            *place.get_mut(&mut wire) = byte;
            prop_assert_eq!(ours(&wire, 1), ours(&wire, wire.len()));
        }
    }
}
