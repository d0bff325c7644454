//! `serve --upstream`, between a scripted client and a scripted app.

mod app;
mod held;
mod limits;
mod model;
mod real_clients;
mod urls;
mod wire;

use std::io::Write;

use self::app::App;
use crate::Client;
use crate::process::{Bench, Running, number, wait_for};

struct Proxy<'a> {
    bench: &'a Bench,
    serving: Running<'a>,
    address: String,
}

impl<'a> Proxy<'a> {
    fn start(bench: &'a Bench, url: &str, more: &[&str]) -> Self {
        Self::start_after("", bench, url, more)
    }

    fn start_after(setup: &str, bench: &'a Bench, url: &str, more: &[&str]) -> Self {
        let args = [&["--listen", "0", "--metrics", "0", "--attempts", "--upstream", url], more];
        let serving = bench.start_after(setup, "serve", &args.concat());
        Self { bench, address: serving.address("Serving"), serving }
    }

    /// A new client, which has sent this.
    fn send(&self, request: &str) -> Client {
        let mut client = Client::connect(&self.address);
        client.0.get_mut().write_all(request.as_bytes()).unwrap();
        client
    }

    fn get(&self, path: &str) -> Client {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n"))
    }

    /// The reply to a GET that the app answers with this.
    fn relay(&self, app: &App, start: &str, body: &str) -> String {
        let mut client = self.get("/");
        app.next().answer(start, body);
        client.send(b"")
    }

    fn await_metric(&self, line: &str) {
        let mut scraper = Client::connect(&self.serving.address("Metrics"));
        wait_for(|| scraper.get("/", "").contains(&format!("\nherdsim_{line}\n")).then_some(()));
    }

    /// Stops it, and gives all that it printed.
    fn stop(self) -> (String, Results<'a>) {
        self.serving.signal("INT");
        let ended = self.serving.wait();
        (ended.stderr + &ended.stdout, Results(self.bench))
    }
}

struct Results<'a>(&'a Bench);

impl Results<'_> {
    fn counts<const N: usize>(&self, columns: [&str; N]) -> [u64; N] {
        columns.map(|column| number(&self.0.rows("summary.csv")[0], column) as u64)
    }

    /// In order of arrival.
    fn outcomes(&self) -> String {
        let mut rows = self.0.rows("attempts.csv");
        rows.sort_by_key(|row| number(row, "call") as u64);
        Vec::from_iter(rows.iter().map(|row| row["outcome"].as_str())).join(" ")
    }
}
