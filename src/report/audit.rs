//! What `audit` found: the faults that the system does not come back from, and what to do.

use crate::results::rows::Rows;
use crate::study::audit::{Audit, Outcome};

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

pub fn text(audit: &Audit) -> String {
    csv(audit)
}
