//! What `audit` found: the faults that the system does not come back from, and what to do.

use super::advice;
use super::answer::{NOTE, RESULT};
use super::chart::sweep::heat_map;
use super::document::{Block, Document, Statement};
use super::grid::Grid;
use super::words::{NOTHING, counted, list, share, time};
use crate::metrics::Metric;
use crate::results::rows::Rows;
use crate::study::audit::{Audit, Fault, Kind, Outcome};
use crate::units::text::printable;

const LIMITS: &str =
    "It survives a fault of that length, or a whole one at that share of its load.";
/// Those that a screen shows.
const ROWS: usize = 8;
const COLUMNS: [&str; 9] = [
    "service",
    "fault",
    "harm_share",
    "recovered",
    "survives_s",
    "safe_load_share",
    "scenario",
    "recovered_share",
    "cure",
];

/// A service's name may hold anything, so the rank keeps two files apart.
fn file(rank: usize, outcome: &Outcome) -> String {
    let service = outcome.fault.service.chars().filter(char::is_ascii_alphanumeric).take(32);
    format!("{}-{}-{}.toml", rank + 1, outcome.fault.kind, String::from_iter(service))
}

pub fn scenarios(audit: &Audit) -> impl Iterator<Item = (String, String)> {
    audit.outcomes.iter().enumerate().map(|(rank, it)| (file(rank, it), it.toml.clone()))
}

pub fn csv(audit: &Audit) -> String {
    let mut rows = Rows::with_header(COLUMNS);
    for (rank, it) in audit.outcomes.iter().enumerate() {
        let recovered = (it.down == 0 || it.is_stuck()).then_some(it.down == 0);
        let cure = it.cure.as_ref().map(|cure| cure.name()).unwrap_or_default();
        rows.text(&it.fault.service).text(&it.fault.kind.to_string()).cell(Some(it.harm).into());
        rows.maybe(recovered).maybe(it.survives.map(|it| it.secs())).maybe(it.safe_load);
        rows.text(&file(rank, it))
            .cell(Some(1.0 - it.down as f64 / it.seeds as f64).into())
            .text(&cure)
            .end();
    }
    String::from_utf8_lossy(&rows.into_bytes()).into()
}

pub fn document(title: &str, audit: &Audit) -> Document {
    let tagline =
        format!("{}, {} each", counted(audit.outcomes.len(), "fault"), time(audit.length.secs()));
    let mut page = Document::new(
        title,
        format!("Audit · {tagline} · simulated in virtual time"),
        answer(audit),
    );
    page.tagline = tagline;
    page.blocks.push(Block::Table(table(&audit.outcomes[..ROWS.min(audit.outcomes.len())])));
    let has_limits = audit.outcomes.iter().any(|it| it.down > 0);
    page.blocks
        .extend(has_limits.then(|| Block::Note(LIMITS.into())).into_iter().chain([Block::Page]));
    if let Some(map) = audit.map.as_ref().filter(|it| !it.results.points.is_empty()) {
        page.charts([heat_map(map, Metric::Harm).saved_as("map.svg")]);
    }
    page.blocks.push(Block::Appendix);
    page.table("Every fault", "", table(&audit.outcomes));
    page
}

fn answer(audit: &Audit) -> Vec<Statement> {
    let down = audit.outcomes.iter().filter(|it| it.down > 0).count();
    let mut all = vec![Statement::new(
        RESULT,
        [match (down, audit.outcomes.len()) {
            (_, tried) if !audit.finished => {
                format!("Stopped after {}, of which {down} leave it down.", counted(tried, "fault"))
            }
            (0, tried) => format!("It comes back from all {tried} faults."),
            (down, tried) => format!("It stays down after {down} of {tried} faults."),
        }],
    )];
    if let Some(worst) = audit.outcomes.first() {
        let (fault, harm) = (described(&worst.fault), share(worst.harm));
        let story = match worst.down {
            0 => format!("{fault}, with a harm of {harm}."),
            _ if worst.is_stuck() => format!(
                "{fault}. It is still down {} after the fault ends.",
                time(worst.watched.secs())
            ),
            down => format!("{fault}. It stays down in {down} of {} seeds.", worst.seeds),
        };
        all.push(
            Statement::new("Worst", [story, format!("{} repeats it.", file(0, worst))]).keeping(2),
        );
    }
    let mut cures = Vec::from_iter(audit.outcomes.iter().filter_map(|it| it.cure.as_ref()));
    cures.dedup();
    let cures = cures.into_iter().map(|cure| {
        let settings = Vec::from_iter(cure.settings().iter().map(ToString::to_string));
        printable(&format!("{}: {} ({}).", cure.name(), advice::what(cure), settings.join(", ")))
    });
    let skipped = list(audit.skipped.iter().map(described));
    let skipped = (!skipped.is_empty())
        .then(|| format!("These could not be simulated to the end: {skipped}."));
    all.extend([Statement::new("Cure", cures), Statement::new(NOTE, skipped)]);
    all.retain(|statement| !statement.sentences.is_empty());
    all
}

fn described(Fault { kind, service, .. }: &Fault) -> String {
    let service = printable(service);
    match kind {
        Kind::Stall => format!("{service} stalls"),
        Kind::Slow => format!("{service} is 10x slower"),
        Kind::Errors => format!("{service} fails"),
        Kind::LoseHalf => format!("half of {service} dies"),
        Kind::Restart => format!("{service} restarts"),
        Kind::FlushCache => format!("{service} loses its cache"),
        Kind::DropConnections => format!("{service} drops connections"),
        Kind::Deploy => format!("{service} is deployed"),
        Kind::Spike => "a spike of calls".into(),
    }
}

fn table(outcomes: &[Outcome]) -> Grid {
    let mut grid = Grid::new(&["fault"], ["harm", "recovers", "survives", "safe load", "cure"]);
    for it in outcomes {
        let recovers = match (it.down, it.recovery_s) {
            (0, Some(seconds)) if seconds > 0.0 => format!("in {}", time(seconds)),
            (0, _) => "yes".into(),
            _ if it.is_stuck() => "no".into(),
            (down, _) => format!("{} of {}", it.seeds - down, it.seeds),
        };
        let limit =
            |value: Option<f64>, word: fn(f64) -> String| match value.filter(|_| it.down > 0) {
                None => NOTHING.into(),
                Some(0.0) => "none".into(),
                Some(value) => word(value),
            };
        let cure = it.cure.as_ref().map_or(NOTHING.into(), |cure| cure.name());
        let survives = limit(it.survives.map(|it| it.secs()), time);
        grid.push(
            &[&described(&it.fault)],
            [share(it.harm), recovers, survives, limit(it.safe_load, share), cure],
        );
    }
    grid.without_empty_columns()
}
