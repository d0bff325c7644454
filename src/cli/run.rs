//! `herdsim run`.

use http::HeaderName;

use super::common::{OutputArgs, ResolvedScenario, ScenarioArgs, SeedsArg};
use super::exit::{BadInput, CommandResult, notify_if_slow};
use super::one_line::{self, OneLineArgs};
use super::shard::{self, ShardArgs};
use super::target::{TargetArgs, connecting};
use super::values::{ValueArgs, all_routes};
use super::{live, signals};
use crate::engine::live::sizing::Layout;
use crate::engine::live::{Control, Identity, Mode, Routes, SourceRange, Target, sizing};
use crate::metrics::{Engine, Plan, VariantId};
use crate::scenario::{Scenario, Variant};
use crate::session::{Gap, Session, SessionOptions, SetupFailure, clients_only};
use crate::units::{Dist, Nanos, Secret};

const PAUSE_AT_A_TARGET: Nanos = Nanos::from_secs(5);

/// Run a scenario live: real clients over real sockets, against the built-in server or yours
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  herdsim run fixed-vs-jittered\n  \
    herdsim run http://127.0.0.1:8080/api -c 100 -z 30s\n  \
    herdsim run herd.toml --target http://127.0.0.1:8080/api --client-header X-Api-Key")]
#[command(mut_arg("body", |body| body.visible_alias(None)))]
#[command(mut_arg("scenario", |scenario| scenario.value_name("SCENARIO|URL").help(
    "A scenario file, the name of a built-in one (see `herdsim list`), or a URL to load"
)))]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    seeds: SeedsArg,
    #[command(flatten)]
    output: OutputArgs,
    /// Run the variants one after another, for a small host
    #[arg(long)]
    sequential: bool,
    /// Threads that send, for each variant [default: a share of the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Wait this long between variants that run in turn, and after --before [default: 5s with --target]
    #[arg(long, value_name = "TIME")]
    pause: Option<Nanos>,
    /// Send to this server, which must be yours to load, in place of the built-in one
    #[arg(long, value_name = "URL", help_heading = "Real server")]
    target: Option<Secret>,
    /// Name each client in this header, such as X-Api-Key
    #[arg(long, value_name = "NAME", help_heading = "Real server")]
    client_header: Option<HeaderName>,
    /// Give each client its own source address from this range, such as 127.0.0.0/16
    #[arg(long, value_name = "RANGE", help_heading = "Real server")]
    source: Option<SourceRange>,
    /// Run this shell command before each variant and seed, with HERDSIM_VARIANT and HERDSIM_SEED set
    #[arg(long, value_name = "CMD", help_heading = "Real server")]
    before: Option<Secret>,
    /// Replace each kept-alive connection at this age, such as 30s..60s, and follow the host's DNS
    #[arg(long, value_name = "TIME", help_heading = "Real server")]
    connection_lifetime: Option<Dist>,
    /// Follow the redirects that stay on the target's scheme, host and port
    #[arg(short = 'L', long = "location", help_heading = "Real server")]
    follow_redirects: bool,
    #[command(flatten)]
    one_line: OneLineArgs,
    #[command(flatten)]
    request: TargetArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    sharding: ShardArgs,
}

impl Args {
    /// The scenario, and the real server's URL if there is one.
    fn resolve(&self) -> anyhow::Result<(ResolvedScenario, Option<Secret>)> {
        let first = &self.scenario.scenario;
        if let Some(url) = self.one_line.url(first) {
            if self.target.is_some() {
                return Err(BadInput("give a URL, or a scenario and --target".into()).into());
            }
            return Ok((
                self.scenario.apply_to(self.one_line.scenario()?)?.with_clients(Plan::live_bins)?,
                Some(url.into()),
            ));
        }
        self.one_line.refuse_with_scenario()?;
        let given = [
            (self.request != TargetArgs::default(), "the options that shape a request need"),
            (self.values != ValueArgs::default(), "--data and --var need"),
            (self.client_header.is_some(), "--client-header needs"),
            (self.follow_redirects, "-L needs"),
            (self.source.is_some(), "--source needs"),
            (self.sharding.shard.is_some(), "--shard needs"),
            (self.before.is_some(), "--before needs"),
            (self.connection_lifetime.is_some(), "--connection-lifetime needs"),
        ];
        match given.iter().find(|given| given.0 && self.target.is_none()) {
            Some((_, what)) => Err(BadInput(format!("{what} --target")).into()),
            None => Ok((
                self.scenario
                    .apply_to(self.values.restore(Scenario::load(first)?)?)?
                    .with_clients(Plan::live_bins)?,
                self.target.as_ref().map(|url| one_line::with_scheme(url.expose()).into()),
            )),
        }
    }

    /// The real server and its clients, with every mistake found that can be before the run.
    fn real_server(
        &self,
        url: &str,
        variants: &[Variant],
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Mode> {
        let mut target = Box::new(self.request.resolve(&[url], None)?.remove(0));
        let (header, sources) = (self.client_header.clone(), self.source);
        let mut identity = Identity { header, sources, ..Identity::default() };
        let mut routes = all_routes(&target, variants, &identity)?;
        let body = self.values.as_body(&target, &routes)?;
        if body.is_some() {
            *target = self.request.resolve(&[url], body)?.remove(0);
            routes = all_routes(&target, variants, &identity)?;
        }
        target.connection_lifetime = self.connection_lifetime;
        target.follows_redirects = self.follow_redirects;
        notes.extend(self.values.give(&mut identity, &mut target, &mut routes, variants, body)?);
        // The command may be what starts the server.
        if self.before.is_none() {
            notify_if_slow(&connecting(&target), || target.check_all())?;
        }
        let clients = variants.iter().map(|it| it.settings().client_count()).max().unwrap_or(0);
        identity.check(&target, clients).map_err(|why| BadInput(why.to_string()))?;
        if identity.header.is_none()
            && sources.is_none()
            && clients > 1
            && !routes.iter().any(Routes::has_templates)
        {
            notes.push("All clients look alike to the target. For per-client limits, use --client-header or --source.".into());
        }
        Ok(Mode::Target { target, identity })
    }
}

fn sending(target: &Target) -> String {
    let addresses = Vec::from_iter(target.addresses().map(|address| address.to_string()));
    let protocol = if target.http2 { "HTTP/2" } else { "HTTP/1.1" };
    format!("Sending to {} at {}, over {protocol}.", target.shown, addresses.join(" and "))
}

pub fn main(args: &Args) -> CommandResult {
    let (mut resolved, url) = args.resolve()?;
    let mut overrides = vec![resolved.overrides.clone(); resolved.variants.len()];
    let mut notes = Vec::new();
    let mode = match url {
        None => Mode::BuiltIn,
        Some(url) => {
            let ResolvedScenario { scenario, variants, .. } = &mut resolved;
            notes.extend(clients_only::apply(scenario, variants, &mut overrides)?);
            notes.extend(clients_only::keep_safe_methods(scenario, variants, &mut overrides)?);
            args.sharding.take_share(variants)?;
            args.real_server(url.expose(), variants, &mut notes)?
        }
    };
    let requests = args.sharding.requests(&mode, &resolved.variants)?;
    let built_in = matches!(mode, Mode::BuiltIn);
    let stop = signals::stop_flag()?;
    let layout = match (&mode, args.sequential) {
        (Mode::BuiltIn, false) => Layout::Together,
        (Mode::BuiltIn, true) => Layout::InTurn,
        _ => Layout::AtTarget,
    };
    let batches =
        notify_if_slow("Simulating the scenario first, to see whether it fits this host.", || {
            sizing::batches(&resolved.variants, layout, stop)
        })
        .map_err(|why| BadInput(why.to_string()))?;
    if batches.len() > 1 && layout == Layout::Together {
        notes.push(
"Together the variants need more cores, memory or descriptors (`ulimit -n`) than this host has, so they run in turn.".into());
    }
    let mut run = resolved.empty_run(Engine::Live);
    let mut first_line = None;
    if let Mode::Target { target, .. } = &mode {
        (run.info.target, first_line) = (Some(target.shown.clone()), Some(sending(target)));
    }
    // With --before, the same requests may meet another server.
    let may_repeat = !built_in && args.before.is_none();
    for (number, variant) in resolved.variants.iter().enumerate().filter(|_| may_repeat) {
        if let Some(twin) = clients_only::twin(&resolved.variants[..number], variant) {
            notes.push(format!("Variant {} now sends exactly what {twin} does.", variant.name));
            run.variants[number].same_as = Some(twin.clone());
        }
    }
    if args.before.is_some() && resolved.variants.len() > 1 {
        notes.push("--before sets the server up for each variant, so they may differ in ways that their settings do not show.".into());
    }
    run.info.notes.clone_from(&notes);
    let usual_pause = if built_in { Nanos::ZERO } else { PAUSE_AT_A_TARGET };
    let options = SessionOptions {
        mode,
        batches,
        seeds: args.seeds.count(),
        checks: built_in && args.seeds.wants_checks(),
        pause: args.pause.unwrap_or(usual_pause).into(),
        open_ended: false,
    };
    let gap = Gap {
        before: args.before.as_ref().map_or(Nanos::ZERO, |_| args.sharding.before_time()).into(),
        pause: options.pause,
        has_sources: args.source.is_some(),
    };
    let timetable = args.sharding.timetable(&resolved.variants, gap);
    let shard = timetable.map(|timetable| {
        let manifest =
            shard::manifest(&mut run, &mut resolved.variants, &timetable, options.seeds, requests);
        let [start, end] =
            [timetable.slot(0, VariantId::BASELINE).epoch, timetable.end(options.seeds)]
                .map(shard::time);
        notes.push(format!("Shard {} is due to run from {start} to {end}.", timetable.shard));
        (timetable, manifest)
    });
    let mut control = Control::new(stop, args.threads.map(usize::from));
    control.calls = args.one_line.calls;
    let mut session = Session::new(run, &resolved.variants, control, options);
    (session.before, session.shard) = (args.before.clone(), shard);
    let notes = Vec::from_iter(first_line.into_iter().chain(notes));
    let live::Finished { run, folder, .. } =
        live::run(&session, &resolved, overrides, &args.output, &notes)?;
    if args.one_line.url(&args.scenario.scenario).is_some() {
        // A scenario has no count of calls, so it gets the time that they took.
        let took = format!("duration={}", run.variants[0].plan.duration.ceil_to(Nanos::SECOND));
        let overrides = resolved.overrides.with_assignments(args.one_line.calls.map(|_| took))?;
        let text = resolved.scenario.with_overrides_to_toml(&overrides)?;
        folder.defer(folder.write(one_line::FILE, [one_line::HEADING, &text].concat().as_bytes()));
    }
    let exit = args.output.print_results(&run, &folder)?;
    match session.setup_failure.get() {
        Some(SetupFailure { why, output }) if output.is_empty() => anyhow::bail!("{why}"),
        Some(SetupFailure { why, output }) => anyhow::bail!("{why} It wrote:\n{output}"),
        None => Ok(exit),
    }
}
