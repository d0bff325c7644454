//! `herdsim serve`.

mod upstream;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::Context;
use http::HeaderName;

use self::upstream::UpstreamArgs;
use super::common::{OutputArgs, ResolvedScenario, ScenarioArgs};
use super::conduct;
use super::exit::{BadInput, CommandResult, Exit, notify, print};
use super::signals;
use crate::engine::live::{self, ClientKey, Control, Mode, Upstream};
use crate::metrics::{Engine, VariantId};
use crate::report::format::Format;
use crate::scenario::tree::{Entry, Node};
use crate::scenario::{Overrides, Scenario};
use crate::session::{Session, SessionOptions, real_backend};

/// Serve a scenario's server half alone, for anyone's clients, and report how they behave
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  herdsim serve six-states --listen 8080 --client-header X-Api-Key --metrics 9090\n  \
    herdsim serve limits.toml --upstream http://127.0.0.1:3000"
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// An address and port, or just a port on 127.0.0.1; port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Tell clients apart by this header, rather than by their address
    #[arg(long, value_name = "NAME")]
    client_header: Option<HeaderName>,
    /// Serve Prometheus metrics here, written like --listen
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    upstream: UpstreamArgs,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    match text.trim_start_matches("localhost:").trim_start_matches(':').parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            text.parse().map_err(|_| "give a port, or an address such as 127.0.0.1:8080".into())
        }
    }
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    live::listen(address).with_context(|| format!("cannot listen on {address}"))
}

pub fn main(args: &Args) -> CommandResult {
    let (mut resolved, Missing { duration: open_ended, .. }) = resolve(&args.scenario)?;
    let upstream = args.upstream.open(args.listen)?.map(Box::new);
    let mut remarks = Vec::new();
    if upstream.is_some() {
        let ResolvedScenario { scenario, overrides, variants } = &mut resolved;
        remarks = real_backend::apply(scenario, &mut variants[0], overrides)?;
    }
    let (listener, metrics) = (listen(args.listen)?, args.metrics.map(listen).transpose()?);
    let variant = &resolved.variants[0];
    let lasting = if open_ended {
        "until stopped, or for a day".into()
    } else {
        format!("for {}", variant.plan.duration)
    };
    let (name, address) = (&variant.name, listener.local_addr()?);
    let mut notes = vec![format!("Serving variant {name} on http://{address} {lasting}.")];
    if let Some(metrics) = &metrics {
        notes.push(format!("Metrics on http://{}/metrics", metrics.local_addr()?));
    }
    let mut run = resolved.empty_run(Engine::Serve);
    if let Some(Upstream { target, .. }) = upstream.as_deref() {
        notes.push(format!("What it lets through goes to {} at {}.", target.shown, target.address));
        if !address.ip().is_loopback() {
            notes
                .push(format!("Anyone who can reach {address} can reach the upstream through it."));
        }
        run.info.upstream = Some(target.shown.clone());
    }
    notes.extend(remarks.iter().cloned());
    run.info.notes = remarks;
    // The screen covers the notes, and whoever watches it needs the address.
    run.info.title = format!("{} on {address}", run.info.title);
    let key = args.client_header.clone().map_or(ClientKey::Address, ClientKey::Header);
    let options = SessionOptions {
        mode: Mode::Serve { listener, metrics, key, upstream },
        batches: vec![vec![VariantId::BASELINE]],
        seeds: 1,
        checks: false,
        pause: Duration::ZERO,
        open_ended,
    };
    let session =
        Session::new(run, &resolved.variants, Control::new(signals::stop_flag()?, None), options);
    let overrides = vec![resolved.overrides.clone()];
    let super::live::Finished { run, folder, mut profiles } =
        super::live::run(&session, &resolved, overrides, &args.output, &notes)?;
    // The conduct report names clients by User-Agent, which here is their key.
    if args.client_header == Some(http::header::USER_AGENT) {
        for (kind, number) in profiles.iter_mut().zip(1..) {
            kind.name = format!("client {number}");
        }
    }
    folder.defer(folder.write("conduct.csv", &conduct::csv(&profiles)));
    let exit = args.output.print_results(&run, &folder);
    match args.output.screen.format {
        Format::Text => print(&conduct::text(&profiles))?,
        _ => notify(conduct::text(&profiles)),
    }
    Ok(signals::received().map_or(exit?, Exit::Signal))
}

/// The one variant to serve, and what it lacked.
fn resolve(args: &ScenarioArgs) -> anyhow::Result<(ResolvedScenario, Missing)> {
    let scenario = Scenario::load(&args.scenario)?;
    let name = match args.variants.as_slice() {
        [] => scenario.variant_names().next().unwrap_or_default().to_string(),
        [name] => name.clone(),
        _ => return Err(BadInput("`serve` takes one --variant".into()).into()),
    };
    let (args, lacks) = for_serving(args, &scenario, name)?;
    Ok((args.resolve()?, lacks))
}

/// What a variant leaves for `serve` to supply.
pub struct Missing {
    pub clients: bool,
    duration: bool,
}

/// The arguments that choose this variant with all that it lacks supplied.
pub fn for_serving(
    args: &ScenarioArgs,
    scenario: &Scenario,
    name: String,
) -> anyhow::Result<(ScenarioArgs, Missing)> {
    let tree = scenario.merged(&name, &Overrides::parse(&args.set)?)?;
    let lacks = |key: &str| {
        tree.get(key)
            .is_none_or(|value| value.is_none() || (value.is_table() && value.entries().is_empty()))
    };
    // Nothing says how outside clients mix the kinds, so none is taken to be all the traffic.
    let kinds = tree.get("requests").map_or(&[][..], Node::entries).iter();
    let kinds = Vec::from_iter(kinds.filter(|kind| !kind.node.is_none()));
    let share = |kind: &&Entry| {
        let name = serde_json::Value::from(kind.key.as_str());
        format!("{name} = \"{}%\"", 100.0 / kinds.len() as f64)
    };
    let mix =
        format!("clients.all.mix = {{ {} }}", Vec::from_iter(kinds.iter().map(share)).join(", "));
    // The file's expectations are about its own clients, which are not there.
    let defaults = [
        (lacks("duration"), "duration = \"24h\""),
        (lacks("duration") && lacks("bin"), "bin = \"1s\""),
        (lacks("clients"), "clients.all = { arrival = \"once\", count = 0 }"),
        (lacks("clients") && kinds.len() > 1, &mix),
        (!lacks("clients"), "expect = \"none\""),
    ];
    let added = defaults.iter().filter(|default| default.0).map(|default| default.1.to_string());
    let set = args.set.iter().cloned().chain(added).collect();
    let args = ScenarioArgs {
        scenario: args.scenario.clone(),
        variants: vec![name],
        set,
        seed: args.seed,
    };
    Ok((args, Missing { clients: lacks("clients"), duration: lacks("duration") }))
}
