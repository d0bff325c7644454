//! `herdsim check`.

use super::common::{ResolvedScenario, ScenarioArgs};
use super::exit::{CommandResult, Exit, notify, print};
use super::serve;
use crate::report::words::{counted, list};
use crate::scenario::lint::{Lint, LintKind, lints};
use crate::scenario::{Scenario, Variant};

/// Find the mistakes in a scenario, and warn of settings that invite a herd, worst first
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  herdsim check outage.toml")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
}

pub fn main(args: &Args) -> CommandResult {
    let served = only_for_serve(&args.scenario)?;
    let purpose = if served.is_some() { " for `serve`, which needs no clients" } else { "" };
    let resolved = served.map_or_else(|| args.scenario.resolve(), Ok)?;
    let mut found: Vec<(Lint, Vec<&Variant>)> = Vec::new();
    for variant in &resolved.variants {
        for lint in lints(variant) {
            match found.iter_mut().find(|known| known.0 == lint) {
                Some((_, variants)) => variants.push(variant),
                None => found.push((lint, vec![variant])),
            }
        }
    }
    found.sort_by_key(|(lint, _)| lint.kind);
    for (lint, variants) in &found {
        let level = if lint.kind == LintKind::NotChecked { "note" } else { "warning" };
        notify(format_args!("{level}[{}]: `{}` {}", lint.kind, lint.keys.join("."), lint.problem));
        if let Some(place) = lint.place(&variants[0].tree) {
            notify(format_args!("  --> {place}"));
        }
        if resolved.variants.len() > 1 {
            notify(format_args!("  = note: in {}", list(variants.iter().map(|it| &it.name))));
        }
        notify(format_args!("  = help: {}\n", lint.remedy));
    }
    let names: Vec<&str> = resolved.variants.iter().map(|variant| variant.name.as_str()).collect();
    let warnings = match found.iter().filter(|it| it.0.kind != LintKind::NotChecked).count() {
        0 => String::new(),
        count => format!(", with {}", counted(count, "warning")),
    };
    let (name, names) = (&resolved.scenario.name, names.join(", "));
    print(&format!("{name} is valid{purpose}{warnings}. Variants: {names}\n"))?;
    Ok(Exit::Done)
}

/// The variants as `serve` reads them, if none has clients.
fn only_for_serve(args: &ScenarioArgs) -> anyhow::Result<Option<ResolvedScenario>> {
    let scenario = Scenario::load(&args.scenario)?;
    let names = match args.variants.as_slice() {
        [] => scenario.variant_names().map(String::from).collect(),
        names => names.to_vec(),
    };
    let mut served: Option<ResolvedScenario> = None;
    for name in names {
        let (serving, lacks) = serve::for_serving(args, &scenario, name)?;
        if !lacks.clients {
            return Ok(None);
        }
        let next = serving.resolve()?;
        match &mut served {
            Some(resolved) => resolved.variants.extend(next.variants),
            None => served = Some(next),
        }
    }
    Ok(served)
}
