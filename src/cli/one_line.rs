//! `herdsim run URL`: the scenario that a few options stand for.

use std::path::{Path, PathBuf};

use super::exit::BadInput;
use super::redact::has_host;
use super::target::is_url;
use crate::report::words::counted;
use crate::scenario::{BASE, Overrides, Scenario, bounds};
use crate::units::{Nanos, Rate};

/// Its name in the results folder.
pub const FILE: &str = "scenario.toml";
pub const HEADING: &str = "# The URL and the request's options, such as -X, -H and -d, may hold secrets and are not saved.\n\
                           # Give them again: herdsim run scenario.toml --target URL [OPTIONS]\n\n";
const CLIENTS: u32 = 50;
const DURATION: Nanos = Nanos::from_secs(10);
/// How long `-n` may take in a closed loop, and how long it waits for an open loop's last calls.
const FOR_A_COUNT: Nanos = Nanos::from_secs(3600);
const FOR_THE_LAST: Nanos = Nanos::from_secs(600);

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "With a URL in place of a scenario")]
pub struct OneLineArgs {
    /// Clients, each sending its next request as soon as the last has ended [default: 50]
    #[arg(short = 'c', long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=bounds::CLIENTS as i64))]
    clients: Option<u32>,
    /// Send at this rate in all, whatever the server does, such as 500 (a second) or 100/min
    #[arg(short = 'q', long, value_name = "RATE", value_parser = rate)]
    rate: Option<Rate>,
    /// How long to send for [default: 10s, or what -n takes]
    #[arg(short = 'z', long, value_name = "DURATION", value_parser = duration)]
    duration: Option<Nanos>,
    /// End after this many calls
    #[arg(short = 'n', long, value_name = "COUNT", conflicts_with_all = ["seeds", "shard"])]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=bounds::CALLS as u64))]
    pub calls: Option<u64>,
    /// Retry, and obey Retry-After, as this client library does (see `herdsim list`)
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
}

pub fn with_scheme(url: &str) -> String {
    let has_scheme = url.split('?').next().is_some_and(is_url);
    if has_scheme { url.into() } else { format!("http://{}", url.trim()) }
}

fn rate(text: &str) -> Result<Rate, String> {
    let rate: Rate =
        text.parse().or_else(|why| format!("{text}/s").parse().map_err(|_| format!("{why}")))?;
    if rate.per_second() > 0.0 { Ok(rate) } else { Err("it must be above zero".into()) }
}

fn duration(text: &str) -> Result<Nanos, String> {
    let duration: Nanos = text.parse().map_err(|why| format!("{why}"))?;
    if duration.is_zero() { Err("it must be above zero".into()) } else { Ok(duration) }
}

impl OneLineArgs {
    /// The URL that the first argument is, if it is one. As in curl, it may lack `http://`. A name
    /// such as `shop.test` could be a mistyped file, so it needs a path or one of these options.
    pub fn url(&self, argument: &str) -> Option<String> {
        let (host, path) = argument.split_once(['/', '?']).unzip();
        let is_name = host.unwrap_or(argument).split('.').filter(|it| !it.is_empty()).count() > 1
            && (path.is_some() || *self != Self::default());
        let is_file = argument.ends_with(".toml") || Path::new(host.unwrap_or(argument)).exists();
        (is_url(argument) || (has_host(argument) || is_name) && !is_file)
            .then(|| with_scheme(argument))
    }

    pub fn refuse_with_scenario(&self) -> Result<(), BadInput> {
        let why = "-c, -n, -q, -z and --preset go with a URL. \
                   To change a scenario, use --set, as in --set duration=30s";
        if *self == Self::default() { Ok(()) } else { Err(BadInput(why.into())) }
    }

    pub fn scenario(&self) -> anyhow::Result<Scenario> {
        let count = self.clients.unwrap_or(CLIENTS);
        let duration = self.duration.unwrap_or_else(|| match (self.calls, self.rate) {
            (None, _) => DURATION,
            (Some(_), None) => FOR_A_COUNT,
            (Some(calls), Some(rate)) => {
                let sending = Nanos::from_secs_f64(calls as f64 / rate.per_second());
                sending.ceil_to(Nanos::SECOND) + FOR_THE_LAST
            }
        });
        let length = match (self.calls, self.duration) {
            (Some(calls), None) => counted(calls as usize, "call"),
            (Some(calls), Some(_)) => format!("{} or {duration}", counted(calls as usize, "call")),
            (None, _) => duration.to_string(),
        };
        let (title, arrival) = match self.rate {
            Some(rate) => (
                format!("An open loop at {rate}"),
                format!("arrival = \"constant\"\nrate = \"{rate}\"\n"),
            ),
            None => (
                format!("A closed loop of {count} client{}", if count == 1 { "" } else { "s" }),
                "arrival = \"loop\"\nconnection = \"per_client\"\n".into(),
            ),
        };
        let mut text = format!(
            "title = \"{title} for {length}\"\nduration = \"{duration}\"\n\n\
             [clients.app]\ncount = {count}\n{arrival}"
        );
        let parse = |text: &str| Scenario::parse("url", text, PathBuf::new());
        if let Some(name) = &self.preset {
            text += &format!("preset = {}\n", toml_edit::Value::from(name));
            // A call that its own breaker fails takes no time, so the loop needs some of its own.
            let with_pause = parse(&format!("{text}think = \"1ms\"\n"))?;
            let variant = with_pause.variant(BASE, &Overrides::default());
            let has_breaker =
                variant.is_ok_and(|it| it.settings().groups[0].call.breaker.is_some());
            if self.rate.is_none() && has_breaker {
                return Ok(with_pause);
            }
        }
        Ok(parse(&text)?)
    }
}
