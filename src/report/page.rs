//! The report of a run: its first page, and an appendix of charts, tables and what they rest on.

use super::chart::{self, latency, loops, time};
use super::document::{Block, Document};
use super::first_page::FirstPage;
use super::grid::Grid;
use super::tradeoff::PRICE;
use super::verdict::Verdict;
use super::words::counted;
use super::{breakdown, monitoring, notes, observed, services, statuses, table};
use crate::metrics::{Engine, Metric, Run};
use crate::study::Comparison;
use crate::study::settings;

pub fn of_run(run: &Run, comparison: &Comparison) -> Document {
    let verdict = Verdict::of(run, comparison);
    let price = verdict.details.iter().filter(|it| it.starts_with(PRICE)).cloned().collect();
    let leaders = comparison.leaders(&comparison.contenders);
    let mut page =
        FirstPage { about: about(run), run, comparison, verdict, leaders, price }.document();
    page.blocks.push(Block::Appendix);
    add_charts(&mut page, run, comparison);
    services::add_to(&mut page, run, comparison);
    add_tables(&mut page, run, comparison);
    monitoring::add_to(&mut page, run, comparison);
    add_validity(&mut page, run, comparison);
    add_scenario(&mut page, run);
    page
}

pub fn about(run: &Run) -> String {
    let info = &run.info;
    let how = match (info.engine, &info.target) {
        (Engine::Sim, _) => "simulated in virtual time".into(),
        (Engine::Serve, _) => match &info.upstream {
            Some(upstream) => format!("served to outside clients in front of {upstream}"),
            None => "served to outside clients".into(),
        },
        (Engine::Live, Some(target)) => format!("run live against {target}"),
        (Engine::Live, None) => "run live over loopback".into(),
    };
    let seeds = match run.variants.first().map_or(&[][..], |variant| &variant.trials) {
        [only] => format!("seed {}", only.seed),
        all => counted(all.len(), "seed"),
    };
    let objectives = || run.variants.iter().flat_map(|variant| &variant.plan.objectives);
    let loops = match objectives().filter(|it| it.closed_loop).count() {
        _ if !run.visibility().calls => None,
        0 => Some("open loop".to_string()),
        closed if closed == objectives().count() => Some("closed loop".into()),
        _ => Some("open and closed loops".into()),
    };
    let version = format!("herdsim {}", info.program_version);
    let parts = [Some(how), loops, Some(seeds), info.started.clone(), Some(version)];
    parts.into_iter().flatten().fold(info.scenario.clone(), |line, part| line + " · " + &part)
}

pub fn add_charts(page: &mut Document, run: &Run, comparison: &Comparison) {
    if run.variants.iter().any(|variant| !variant.series.clients.is_empty()) {
        let shown = &time::Shown::all(run);
        // The first page has it where there are few variants.
        page.charts((run.variants.len() > 2).then(|| time::attempts(shown, comparison)));
        page.charts(chart::connections::charts(run));
        page.charts([time::goodput(shown)]);
        page.charts(time::open_calls(shown));
        page.charts(loops::charts(run));
    }
    page.charts(chart::observed::chart(run));
    page.table("Against what was observed", observed::NOTE, observed::table(run));
    page.charts(latency::histograms(run, comparison));
    page.charts(latency::percentiles(run, comparison));
}

fn add_tables(page: &mut Document, run: &Run, comparison: &Comparison) {
    page.heading("Figures");
    if run.variants.iter().any(|variant| variant.trials.len() > 1) {
        page.note("Means over the seeds. A variant's percentiles are over the calls of all seeds; a group's are means too.");
    }
    let meaning = table::outcomes_caption(run);
    page.table("Outcomes", &meaning.unwrap_or_default(), table::outcomes(run, comparison));
    page.table("By status", statuses::NOTE, statuses::table(run));
    page.table("By client group", "", table::groups(run, comparison));
    page.table("By kind of request", "", table::requests(run, comparison));
    let note = table::differences_caption(run);
    page.table("Differences", &note, table::differences(run, comparison));
    let note = "Peak load is the highest rate of attempts, as a multiple of the server's nominal capacity.";
    page.table("Waves and peaks", note, table::herd(run, comparison));
    let note = "Wasted work was done for clients that had left. Fairness is 1 when all clients fare alike.";
    page.table("Work and capacity", note, table::work(run, comparison));
    page.table("Why calls ended", "", breakdown::endings(run, comparison));
    page.table("By layer", "The layer nearest the clients comes first.", breakdown::layers(run));
    page.table("By limit", "A dry run counts what it would have refused.", breakdown::limits(run));
}

fn add_validity(page: &mut Document, run: &Run, comparison: &Comparison) {
    use Metric::{ConnectionsOpened, Lateness, ListenOverflows, LocalErrors, ServerLag};
    const GENERATOR: [Metric; 5] =
        [Lateness, ServerLag, ListenOverflows, LocalErrors, ConnectionsOpened];
    page.heading("Validity");
    let mut lines: Vec<_> = notes::all(run).into_iter().skip(page.warnings.len()).collect();
    if !page.warnings.is_empty() {
        lines.insert(0, "See the warnings at the top of this report.".into());
    }
    if notes::warnings(run).is_empty() {
        lines.insert(0, match run.info.engine {
            Engine::Sim => "Valid and complete. Virtual time cannot fall behind; the figures are as true as the scenario is.",
            Engine::Live => "Valid and complete. The load generator kept up, and had no errors of its own.",
            Engine::Serve => "Valid and complete. The server kept up.",
        }.into());
    }
    if run.trials().any(|(_, trial)| trial.server.is_none()) {
        lines.push(
            "A real target's capacity, work and health are unknown, and are left out.".into(),
        );
    }
    page.list(lines);
    if run.info.engine == Engine::Live {
        let grid = table::columns(run, comparison, &GENERATOR).without_empty_columns();
        page.table("The load generator", "", grid);
    }
}

pub fn add_scenario(page: &mut Document, run: &Run) {
    page.heading("Scenario");
    let baseline = &run.variants[0];
    page.table("Settings that differ", "", differing_settings(run));
    page.blocks.push(Block::Subheading(format!("All settings of {}", baseline.name)));
    page.blocks.push(Block::Toml(settings::toml(&settings::flatten(&baseline.scenario))));
}

/// Each variant's settings that are not the baseline's.
pub fn differing_settings(run: &Run) -> Option<Grid> {
    let (baseline, others) = run.variants.split_first()?;
    let mut grid =
        Grid::new(&["variant", "setting", "value", &format!("in {}", baseline.name)], []);
    for variant in others {
        for (path, before, after) in settings::changes(&baseline.scenario, &variant.scenario) {
            let [before, after] = [before, after].map(|value| value.unwrap_or("not set".into()));
            grid.push(&[&variant.name, &path, &after, &before], []);
        }
    }
    (!grid.rows.is_empty()).then_some(grid)
}
