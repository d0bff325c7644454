//! Two ways to watch the model: a whole simulation, or the server alone, request by request.
//!
//! Times are whole milliseconds, and a scenario lasts a minute unless it says otherwise.

use std::sync::Arc;

use herdsim::metrics::{AttemptRow, Record};
use herdsim::model::request::Request;
use herdsim::model::server::{Output, Server, ServerState};
use herdsim::model::slab::{Handle, Slab};
use herdsim::policy::reply::{HintHeader, Reply};
use herdsim::scenario::Variant;
use herdsim::units::{KeyedRng, Nanos};

use crate::support::{figure, simulate_attempts, variant};

fn read(text: &str) -> Variant {
    variant(text, if text.contains("duration") { &[] } else { &["duration=60s"] })
}

pub fn millis(time: Nanos) -> u64 {
    time.millis().round() as u64
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value}, not {expected} ± {tolerance}");
}

pub struct Ran {
    pub variant: Variant,
    pub record: Record,
    pub attempts: Vec<AttemptRow>,
}

pub fn run(text: &str) -> Ran {
    let variant = read(text);
    let (record, attempts) = simulate_attempts(&variant, 1);
    Ran { variant, record, attempts }
}

impl Ran {
    pub fn get(&self, column: &str) -> f64 {
        figure(&self.variant, &self.record, column)
    }

    pub fn counts<const N: usize>(&self, columns: [&str; N]) -> [u64; N] {
        columns.map(|column| self.get(column) as u64)
    }

    /// When each attempt was sent, in order of call and attempt.
    pub fn sent(&self) -> Vec<u64> {
        self.attempts.iter().map(|attempt| millis(attempt.sent)).collect()
    }

    pub fn sent_between(&self, from: u64, to: u64) -> f64 {
        self.sent().iter().filter(|sent| (from..to).contains(sent)).count() as f64
    }
}

/// The server with no clients in front of it.
pub struct Bench {
    pub server: Server,
    tickets: Slab<usize>,
    jobs: Vec<Handle>,
    replies: Vec<Option<(u64, Reply)>>,
}

impl Bench {
    pub fn new(text: &str) -> Self {
        let server = Server::new(Arc::clone(&read(text).timeline), 1);
        Self { server, tickets: Slab::default(), jobs: Vec::new(), replies: Vec::new() }
    }

    /// Sends one call of one client at each of these times.
    pub fn ask(text: &str, times: impl IntoIterator<Item = u64>) -> Self {
        let mut bench = Self::new(text);
        times.into_iter().for_each(|at| _ = bench.send(at, |_| {}));
        bench
    }

    /// Sends a call of its own, unless `change` says otherwise.
    pub fn send(&mut self, at: u64, change: impl FnOnce(&mut Request)) -> &mut Self {
        self.advance(at);
        let number = self.jobs.len();
        let rng = KeyedRng::new(number as u64);
        let mut request = Request { rng, call: number as u32, ..Request::default() };
        change(&mut request);
        let ticket = self.tickets.insert(number);
        self.replies.push(None);
        self.jobs.push(self.server.accept(Nanos::from_millis(at), request, ticket));
        self.collect(at);
        self
    }

    /// The client of the request with this number hangs up.
    pub fn leave(&mut self, at: u64, number: usize) -> &mut Self {
        self.advance(at);
        self.server.abandon(Nanos::from_millis(at), self.jobs[number]);
        self.collect(at);
        self
    }

    pub fn advance(&mut self, to: u64) {
        while let now = self.server.next_wake()
            && now <= Nanos::from_millis(to)
        {
            self.server.step(now);
            self.collect(millis(now));
        }
    }

    fn collect(&mut self, now: u64) {
        self.server.drain_outputs(|output| {
            if let Output::Reply { ticket, reply } = *output {
                self.replies[*self.tickets.discard(ticket).unwrap()] = Some((now, reply));
            }
        });
    }

    pub fn state(&mut self, at: u64) -> ServerState {
        self.advance(at);
        self.server.state(Nanos::from_millis(at))
    }

    pub fn end(&mut self) -> ServerState {
        self.state(60_000)
    }

    pub fn reply(&mut self, number: usize) -> Reply {
        self.end();
        self.replies[number].unwrap().1
    }

    /// Each request's outcome and when it came, such as `200@15 503@0`; `-` if none did.
    pub fn story(&mut self) -> String {
        self.end();
        let word = |reply: &Option<(u64, Reply)>| {
            reply.map_or("-".into(), |(at, reply)| format!("{}@{at}", reply.outcome))
        };
        self.replies.iter().map(word).collect::<Vec<String>>().join(" ")
    }

    /// The requests that each instance holds.
    pub fn loads(&self) -> Vec<u32> {
        self.server.instances().iter().map(|instance| instance.busy + instance.queued).collect()
    }
}

/// A hint's wait or, for a date, its time in the run.
pub fn hint_millis(reply: &Reply, header: HintHeader) -> Option<i64> {
    reply.hints.get(header).map(|hint| hint.nanos / 1_000_000)
}
