//! Reads a real reply into what the model needs of it.

use super::capture::{self, Capture};
use super::content::{BODY_BYTES, Content};
use super::routes::Route;
use crate::engine::live::clock::Clock;
use crate::engine::live::http::{Failure, ReplySink};
use crate::policy::hint;
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, Reply};
use crate::units::Secret;

/// How much of an error's body is searched for its code.
const BODY_READ: usize = 2048;

pub struct ReplyReader<'a> {
    clock: Clock,
    route: &'a Route,
    reply: Reply,
    pub content: Content,
}

impl<'a> ReplyReader<'a> {
    pub fn new(clock: Clock, route: &'a Route) -> Self {
        Self { clock, route, reply: Reply::new(Outcome::Reset), content: Content::default() }
    }

    /// Makes ready for the reply to a further request of the same attempt.
    pub fn next_reply(&mut self) {
        self.reply = Reply::new(Outcome::Reset);
        self.content.next_reply();
    }

    /// Absent until the reply's head has come.
    pub fn status(&self) -> Option<u16> {
        self.reply.outcome.status()
    }

    /// The values that the whole reply gives its client, or why it is a failure despite its status.
    #[inline]
    pub fn captures(&self) -> Result<Vec<(usize, Secret)>, Failure> {
        let Route { kind, captures, .. } = self.route;
        let why = match self.reply.outcome {
            Outcome::Rejected(_) => format!("`success` of `{kind}` does not list this status"),
            outcome if captures.is_empty() || !outcome.is_success() => return Ok(Vec::new()),
            _ => match capture::capture(captures, &self.content) {
                Ok(values) => return Ok(values),
                Err(why) => format!("the capture of `{kind}` failed: {why}"),
            },
        };
        Err(Failure::new(Outcome::Rejected(self.status().unwrap_or_default()), why))
    }

    pub fn reply(&self) -> Reply {
        match self.reply.outcome.is_success() {
            true => self.reply,
            false => {
                Reply { code: ErrorCode::in_body(&self.content.unpack(BODY_READ).0), ..self.reply }
            }
        }
    }
}

impl ReplySink for ReplyReader<'_> {
    fn head<'a>(&mut self, status: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>) {
        self.reply.outcome = match &self.route.success {
            None => Outcome::Status(status),
            Some(listed) => Outcome::judged(status, listed.iter().any(|it| it.contains(&status))),
        };
        let is_success = self.reply.outcome.is_success();
        let keeps_all = !self.route.captures.is_empty();
        let mut headers = headers.inspect(|(name, value)| {
            let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
            if keeps_all
                || is("set-cookie")
                || status >= 300 && (is("location") || is("content-encoding"))
            {
                self.content.keep(name, value);
            }
        });
        if !is_success {
            self.reply.hints =
                hint::read_headers(&mut headers, self.clock.epoch, self.clock.now()).hints;
        }
        headers.for_each(drop);
    }

    fn body(&mut self, bytes: &[u8]) {
        let kept = match self.reply.outcome.is_success() {
            true if !self.route.captures.iter().any(Capture::reads_body) => return,
            // One byte more shows that it is too long.
            true => BODY_BYTES + 1,
            false if self.content.is_packed() => BODY_READ,
            // Only JSON has a code, so an HTML error page costs nothing.
            false
                if self.content.body.is_empty() && !bytes.trim_ascii_start().starts_with(b"{") =>
            {
                return;
            }
            false => BODY_READ,
        };
        let body = &mut self.content.body;
        body.extend(&bytes[..bytes.len().min(kept - body.len())]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::live::http::{Target, TargetOptions};

    fn code_of(status: u16, body: &str) -> Option<ErrorCode> {
        let target = Target::new("http://127.0.0.1/", &TargetOptions::default()).unwrap();
        let route = Route::new("any", &target, &Default::default(), &mut Vec::new()).unwrap();
        let mut reader = ReplyReader::new(Clock::stopped(), &route);
        reader.head(status, std::iter::empty());
        body.as_bytes().chunks(7).for_each(|piece| reader.body(piece));
        reader.reply().code
    }

    #[test]
    fn a_providers_spend_limit_differs_from_its_rate_limit() {
        let error = |code| format!(r#"{{"error":{{"type":"{code}"}}}}"#);
        for code in ["insufficient_quota", "project_spend_limit_exceeded", "billing_error"] {
            assert_eq!(code_of(429, &error(code)), Some(ErrorCode::SpendLimit));
            assert_eq!(code_of(200, &error(code)), None);
        }
        assert_eq!(code_of(429, &error("rate_limit_exceeded")), Some(ErrorCode::RateLimited));
    }
}
