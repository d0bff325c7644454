//! The outline of a run: its screen, its report's first page, and an appendix of what those rest on.

use super::chart::{self, latency, loops, time};
use super::document::{Block, Document};
use super::grid::Grid;
use super::words::{self, counted, name};
use super::{
    answer, breakdown, first_page, monitoring, notes, observed, services, statuses, summary, table,
};
use crate::metrics::{Engine, Metric, Run};
use crate::study::verdict::Verdict;
use crate::study::{Comparison, settings};

/// The answer, and one table.
pub fn screen(run: &Run, comparison: &Comparison, verdict: &Verdict) -> Document {
    let page = Document {
        tagline: tagline(run, comparison),
        winner: verdict.winner.map(|winner| table::marked_name(run, &run.variants[winner])),
        blocks: summary::blocks(run, comparison),
        ..Document::new(&run.info.title, about(run), answer::statements(run, verdict))
    };
    tidied(page, run)
}

/// The screen, and the other tables.
pub fn details(run: &Run, comparison: &Comparison, verdict: &Verdict) -> Document {
    let mut page = screen(run, comparison, verdict);
    page.blocks.push(Block::Appendix);
    add_tables(&mut page, run, comparison);
    page.table("Settings that differ", "", differing_settings(run));
    page.list(notes::cautions(run));
    tidied(page, run)
}

/// The whole report.
pub fn full(run: &Run, comparison: &Comparison, verdict: &Verdict) -> Document {
    let mut page = screen(run, comparison, verdict);
    first_page::add_to(&mut page, run, comparison, verdict);
    page.blocks.push(Block::Appendix);
    add_charts(&mut page, run, comparison);
    add_tables(&mut page, run, comparison);
    add_validity(&mut page, run, comparison);
    add_scenario(&mut page, run);
    tidied(page, run)
}

fn tidied(mut page: Document, run: &Run) -> Document {
    if run.variants.len() == 1 {
        page.leave_out_variants();
    }
    page
}

/// How many seeds each variant's figures are a mean of: the fewest and the most.
fn seeds(comparison: &Comparison) -> Option<String> {
    let each = || comparison.figures.iter().map(|it| it.by_seed(Metric::CallCount).len());
    match each().min().zip(each().max())? {
        (_, ..=1) => None,
        (fewest, most) if fewest < most => Some(format!("{fewest} to {most} seeds")),
        (_, all) => Some(counted(all, "seed")),
    }
}

fn tagline(run: &Run, comparison: &Comparison) -> String {
    let how = match run.info.engine {
        Engine::Sim => "simulated",
        Engine::Live => "live",
        Engine::Serve => "served",
    };
    let longest = run.trials().map(|(_, trial)| trial.clients.elapsed).max();
    let parts = [Some(how.into()), longest.map(|it| words::time(it.secs())), seeds(comparison)];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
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
    let seeds =
        match run.variants.first().map_or((&[][..], 0), |it| (&it.trials[..], it.checks.len())) {
            ([only], 0) => format!("seed {}", only.seed),
            ([only], checks) if info.engine == Engine::Live => {
                format!("seed {}, checked by simulating {checks} more", only.seed)
            }
            (own, checks) => counted(own.len() + checks, "seed"),
        };
    let objectives = || run.variants.iter().flat_map(|variant| &variant.plan.objectives);
    let loops = match objectives().filter(|it| it.closed_loop).count() {
        _ if !run.visibility().calls || summary::is_connected(run) => None,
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
        let is_connected = summary::is_connected(run);
        page.charts(
            (run.variants.len() > 2 || is_connected).then(|| time::attempts(shown, comparison)),
        );
        page.charts(chart::connections::charts(run).skip(is_connected.into()));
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
    let meaning = table::outcomes_caption(run);
    page.table("Outcomes", &meaning.unwrap_or_default(), table::outcomes(run, comparison));
    page.table(
        "By status",
        statuses::NOTE,
        statuses::table(run).filter(|_| run.variants.len() > 1),
    );
    page.table("By group and kind of request", "", table::parts(run, comparison));
    let note = table::differences_caption(run);
    page.table("Differences", &note, table::differences(run, comparison));
    let note = "A wave is a burst of attempts far above those around it. Peak load is a multiple of the most loaded service's capacity.";
    page.table("Waves and peaks", note, table::herd(run, comparison));
    let note = "Wasted work was done for clients that had left. Fairness is 1 when all clients fare alike.";
    page.table("Work and capacity", note, table::work(run, comparison));
    page.table("Why calls ended", "", breakdown::endings(run, comparison));
    page.table("By layer", "The layer nearest the clients comes first.", breakdown::layers(run));
    page.table("By limit", "A dry run counts what it would have refused.", breakdown::limits(run));
    services::add_to(page, run, comparison);
    monitoring::add_to(page, run, comparison);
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
    page.blocks.push(Block::Subheading(if run.variants.len() == 1 {
        "All settings".into()
    } else {
        format!("All settings of {}", name(&baseline.name))
    }));
    page.blocks.push(Block::Toml(settings::toml(&settings::flatten(&baseline.scenario))));
}

/// Each variant's settings that are not the baseline's.
pub fn differing_settings(run: &Run) -> Option<Grid> {
    let (baseline, others) = run.variants.split_first()?;
    let mut grid =
        Grid::new(&["variant", "setting", "value", &format!("in {}", name(&baseline.name))], []);
    for variant in others {
        for (path, before, after) in settings::changes(&baseline.scenario, &variant.scenario) {
            let [before, after] = [before, after].map(|value| value.unwrap_or("not set".into()));
            grid.push(&[name(&variant.name), &path, &after, &before], []);
        }
    }
    (!grid.rows.is_empty()).then_some(grid)
}
