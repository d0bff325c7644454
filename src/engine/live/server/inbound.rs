//! What hyper reads from a client.
//!
//! hyper refuses a target with `"`, `<`, `>`, a backtick or bytes that are not UTF-8, all of which
//! nginx and HAProxy pass on. So it is shown a stand-in, and the true target is kept here. That
//! takes knowing where each request starts. From anything that is malformed on, bytes pass
//! unchanged, for hyper to judge.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use httparse::{EMPTY_HEADER, Status};
use percent_encoding::percent_encode_byte;
use tokio::io::{AsyncRead, ReadBuf};

/// The longest request head, and the most headers in it.
pub const HEAD_BYTES: usize = 32 << 10;
const MOST_HEADERS: usize = 100;

pub struct Inbound<R> {
    pub socket: R,
    /// Read from the socket, and not yet by hyper.
    pub unread: BytesMut,
    /// For each head that hyper has been given, its target if that was replaced.
    pub targets: VecDeque<Option<String>>,
    step: Step,
}

/// So many bytes pass, and the next part of a request follows them.
#[derive(Clone, Copy)]
struct Step {
    bytes: u64,
    next: Part,
}

#[derive(Clone, Copy)]
enum Part {
    Head,
    Chunk,
    Trailers,
}

const ALL_THE_REST: Step = Step { bytes: u64::MAX, next: Part::Head };

impl<R: AsyncRead + Unpin> Inbound<R> {
    /// `unread` starts a request.
    pub fn new(socket: R, unread: &[u8]) -> Self {
        let step = Step { bytes: 0, next: Part::Head };
        Self { socket, unread: unread.into(), targets: VecDeque::new(), step }
    }

    pub fn poll_read(&mut self, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            if self.step.bytes == 0 && !self.unread.is_empty() {
                self.step = match self.measure() {
                    Some(Status::Complete(step)) => step,
                    Some(Status::Partial) if self.unread.len() <= HEAD_BYTES => self.step,
                    _ => ALL_THE_REST,
                };
            }
            let length = self.step.bytes.min(self.unread.len().min(buffer.remaining()) as u64);
            if length > 0 {
                buffer.put_slice(&self.unread[..length as usize]);
                self.unread.advance(length as usize);
                self.step.bytes -= length;
                return Poll::Ready(Ok(()));
            }
            let mut space = [MaybeUninit::uninit(); 16 << 10];
            let mut read = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.socket).poll_read(cx, &mut read))?;
            if read.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.unread.extend_from_slice(read.filled());
        }
    }

    /// The part that starts `unread`. Absent if it is malformed.
    fn measure(&mut self) -> Option<Status<Step>> {
        let step = |used: usize, more: u64, next| {
            Some(Status::Complete(Step { bytes: more.checked_add(used as u64)?, next }))
        };
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        match self.step.next {
            Part::Chunk => match httparse::parse_chunk_size(&self.unread).ok()? {
                Status::Complete((used, 0)) => step(used, 0, Part::Trailers),
                Status::Complete((used, size)) => step(used + "\r\n".len(), size, Part::Chunk),
                Status::Partial => Some(Status::Partial),
            },
            Part::Trailers => match httparse::parse_headers(&self.unread, &mut headers).ok()? {
                Status::Complete((used, _)) => step(used, 0, Part::Head),
                Status::Partial => Some(Status::Partial),
            },
            Part::Head => {
                let place = target_in(&self.unread);
                let target = &self.unread[place.clone()];
                let masked = target.iter().copied().any(is_refused).then(|| {
                    let mut masked = self.unread.clone();
                    let refused = masked[place].iter_mut().filter(|byte| is_refused(**byte));
                    refused.for_each(|byte| *byte = b'_');
                    masked
                });
                let mut request = httparse::Request::new(&mut headers);
                let parsed = request.parse(masked.as_ref().unwrap_or(&self.unread)).ok()?;
                let Status::Complete(used) = parsed else { return Some(Status::Partial) };
                let header =
                    |name| request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
                let (length, next) = match (header("transfer-encoding"), header("content-length")) {
                    (Some(_), _) => (0, Part::Chunk),
                    (None, Some(it)) => (str::from_utf8(it.value).ok()?.parse().ok()?, Part::Head),
                    (None, None) => (0, Part::Head),
                };
                self.targets.push_back(masked.is_some().then(|| as_text(target)));
                masked.into_iter().for_each(|masked| self.unread = masked);
                step(used, length, next)
            }
        }
    }
}

fn is_refused(byte: u8) -> bool {
    matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..)
}

/// Where a head's target is, as far as it has come.
fn target_in(head: &[u8]) -> Range<usize> {
    let space = |from| (from..head.len()).find(|at| head[*at] == b' ');
    let start = space(0).map_or(head.len(), |at| at + 1);
    start..space(start).unwrap_or(head.len())
}

/// Bytes that are not UTF-8 are percent-encoded, which means the same in a URL.
fn as_text(target: &[u8]) -> String {
    let parts = target.utf8_chunks().flat_map(|chunk| {
        [chunk.valid()].into_iter().chain(chunk.invalid().iter().map(|it| percent_encode_byte(*it)))
    });
    parts.collect()
}
