//! The manual and the JSON Schema say what the code does.

use herdsim::metrics::Metric;
use herdsim::scenario::keys::{self, Key, RequestPart, Section, Shape};
use herdsim::scenario::{bounds, library, schema};
use herdsim::units::text::grouped;

const SCENARIOS: &str = include_str!("../docs/scenarios.md");
const PRESETS: &str = include_str!("../docs/presets.md");
const HEADER: &str = "| Key | Value | Default | Meaning |\n|---|---|---|---|\n";

fn value(shape: Shape) -> String {
    let listed = |words: &[&str]| format!("`{}`", words.join("`, `"));
    match shape {
        Shape::Choice(words) => return listed(words),
        Shape::Form(words @ [_, ..]) => return format!("{}, …", listed(words)),
        Shape::List(words @ [_, ..]) => return format!("list of {}", listed(words)),
        Shape::Secret(RequestPart::Headers) => "table",
        Shape::Secret(RequestPart::Messages) => "list",
        Shape::Form(_) | Shape::Text | Shape::Secret(_) => "text",
        Shape::List(_) => "list",
        Shape::Flag => "flag",
        Shape::Count => "count",
        Shape::Status => "status",
        Shape::Size => "size",
        Shape::Amount => "amount",
        Shape::Number => "number",
        Shape::Duration => "duration",
        Shape::Dist => "distribution",
        Shape::Rate => "rate",
        Shape::Share => "share",
        Shape::Map | Shape::Shares | Shape::OutcomeMap | Shape::Table(_) => "table",
        Shape::Named(_) => "named tables",
    }
    .into()
}

fn table(section: &Section) -> String {
    let row = |key: &Key| {
        let default =
            if key.default.is_empty() { String::new() } else { format!("`{}`", key.default) };
        format!("| `{}` | {} | {default} | {} |\n", key.name, value(key.shape), key.meaning)
    };
    format!("{HEADER}{}\n", section.keys().map(row).collect::<String>())
}

/// Each table of keys follows a comment that names its section. `UPDATE_DOCS=1` rewrites them.
#[test]
fn the_reference_has_exactly_the_declared_keys() {
    // These only repeat the keys of the file, of `retry` and of `[backend]`.
    let mut sections = keys::sections();
    sections.retain(|section| {
        !["variant", "change", "rule", "work", "service"].contains(&section.name)
    });
    let mut wanted = SCENARIOS.to_string();
    for section in &sections {
        let marker = format!("<!-- keys: {} -->\n\n", section.name);
        let (before, rest) = wanted.split_once(&marker).unwrap_or_else(|| panic!("no {marker}"));
        let old = rest.strip_prefix(HEADER).and_then(|rows| rows.split_once("\n\n"));
        wanted = format!("{before}{marker}{}{}", table(section), old.map_or(rest, |old| old.1));
    }
    assert_eq!(wanted.matches(HEADER).count(), sections.len());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/scenarios.md"), wanted).unwrap();
    } else {
        assert!(wanted == SCENARIOS, "run: UPDATE_DOCS=1 cargo test --test reference");
    }
}

#[test]
fn the_reference_states_the_limits() {
    for (what, limit) in [
        ("Bins", bounds::BINS),
        ("Variants", bounds::VARIANTS as u64),
        ("Seeds", bounds::SEEDS.into()),
        ("Client groups", bounds::GROUPS as u64),
        ("Clients, or calls in one burst", bounds::CLIENTS),
        ("Calls from open loops and cron", bounds::CALLS as u64),
        ("A client's `max_attempts`, unless unlimited", bounds::ATTEMPTS.into()),
        ("Instances", bounds::BACKENDS.into()),
        ("Cache keys", bounds::CACHE_KEYS.into()),
        ("Hops", bounds::HOPS as u64),
        ("Limits in one layer", bounds::LIMITS as u64),
        ("Services, besides the backend", bounds::SERVICES as u64),
        ("Entries in one `uses`", bounds::EDGES as u64),
        ("Calls between services in a row", bounds::DEPTH as u64),
        ("`times`, and `fanout`", bounds::COPIES.into()),
        ("Kinds of request", bounds::KINDS as u64),
        ("Tries by one hop, balancer or entry of `uses`", bounds::PROXY_ATTEMPTS.into()),
        (
            "Requests that one attempt can turn into, by tries, `times` and `fanout`",
            bounds::TRIES_OVER_ALL_LAYERS,
        ),
        ("Events", bounds::EVENTS as u64),
        ("Times of change, ramp steps included", bounds::PHASES as u64),
        (
            "Those times × groups, kinds, hops, services, entries of `uses` and limits",
            bounds::TABLES_OVER_ALL_PHASES as u64,
        ),
        ("Entries in any table", bounds::ENTRIES as u64),
    ] {
        let row = format!("| {what} | {} |", grouped(limit));
        assert!(SCENARIOS.contains(&row), "{row}");
    }
}

#[test]
fn the_manual_names_everything_that_is_built_in() {
    for scenario in library::scenarios() {
        assert!(SCENARIOS.contains(&format!("| `{}` |", scenario.name)), "{}", scenario.name);
    }
    for preset in library::presets() {
        assert!(PRESETS.contains(&format!("`{}`", preset.name)), "{}", preset.name);
    }
}

#[test]
fn the_schema_has_every_key_and_no_dangling_reference() {
    let schema = schema::json();
    for reference in schema.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(schema.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.40}");
    }
    let arrival = &schema["definitions"]["clients"]["properties"]["arrival"];
    assert!(arrival["anyOf"][0]["enum"].as_array().unwrap().contains(&"poisson".into()));
    assert_eq!(schema["definitions"]["backend"]["properties"]["count"]["default"], 1);
    for section in keys::sections() {
        let properties = schema["definitions"][section.name]["properties"].as_object().unwrap();
        assert!(properties.keys().eq(section.keys().map(|key| key.name)), "{}", section.name);
    }
}

#[test]
fn the_manual_lists_every_metric_as_the_table_has_it() {
    let metrics: Vec<_> = Metric::all().collect();
    let table = |topic: &[Metric]| {
        let row = |metric: &Metric| {
            let of_groups = if metric.is_of_groups() { "yes" } else { "" };
            format!("| `{}` | {of_groups} | {} |\n", metric.name(), metric.meaning())
        };
        let rows: String = topic.iter().map(row).collect();
        format!(
            "### {}\n\n| Column | For groups | Meaning |\n|---|---|---|\n{rows}\n",
            topic[0].topic()
        )
    };
    let wanted: String = metrics.chunk_by(|a, b| a.topic() == b.topic()).map(table).collect();
    assert!(
        include_str!("../docs/results.md").contains(&wanted),
        "docs/results.md should have:\n{wanted}"
    );
}

#[test]
fn the_manual_lists_every_metric_of_a_service() {
    let row = |metric: Metric| format!("| `{}` | {} |\n", metric.name(), metric.meaning());
    let wanted: String = Metric::of_services().map(row).collect();
    assert!(
        include_str!("../docs/results.md").contains(&wanted),
        "docs/results.md should have:\n{wanted}"
    );
}
