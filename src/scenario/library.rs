//! The scenarios and presets that are built into the binary.

use include_dir::{Dir, include_dir};

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
static PRESETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/presets");

/// The scenarios by what they are about, in the order in which to read them.
#[rustfmt::skip]
const THEMES: [(&str, &[&str]); 9] = [
    ("Start here", &["fixed-vs-jittered", "metastable-outage", "retry-budget", "nginx-503-vs-429"]),
    ("Herds, hints and jitter", &[
        "cron-stampede", "degraded-fleet", "maintenance-window", "missing-retry-after",
        "quota-reset-date", "gateway-strips-headers", "full-jitter-backoff", "jitter-shootout",
        "jitter-is-not-enough",
    ]),
    ("Retries and budgets", &[
        "budget-scope", "sidecar-amplification", "duplicate-payments", "partial-rollout", "sdk-mix",
    ]),
    ("Limits and refusals", &[
        "six-states", "spend-limit", "token-limits", "nginx-burst-delay", "nginx-zone-eviction",
        "shed-by-priority", "adaptive-limit",
    ]),
    ("Services that call services", &[
        "shared-database", "retry-at-every-layer", "fan-out-tail", "token-refresh",
        "startup-stampede",
    ]),
    ("Reconnect storms", &["rolling-deploy", "handshake-timeout", "eventsource-stranded"]),
    ("Caches", &["cache-stampede", "cold-cache"]),
    ("Probes and autoscalers", &["liveness-death-spiral", "autoscaler-makes-it-worse"]),
    ("Public outages, retold", &[
        "outage-dynamodb-2015", "outage-slack-2021", "outage-slack-2022", "outage-canva-2024",
        "outage-spotify-2025",
    ]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

impl BuiltIn {
    /// The lines of the comment that opens the file.
    pub fn story(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.text.lines().map_while(|line| line.strip_prefix('#')).map(str::trim)
    }

    /// A preset's name without its version.
    pub fn family(&self) -> &'static str {
        self.name.split('@').next().unwrap_or(self.name)
    }

    fn version(&self) -> Vec<u32> {
        self.name[self.family().len()..]
            .split(['@', '.', '-'])
            .filter_map(|part| part.parse().ok())
            .collect()
    }
}

fn files(folder: &'static Dir) -> Vec<BuiltIn> {
    let built_in = |file: &'static include_dir::File| {
        Some(BuiltIn {
            name: file.path().to_str()?.strip_suffix(".toml")?,
            text: file.contents_utf8()?,
        })
    };
    let mut all: Vec<BuiltIn> = folder.files().filter_map(built_in).collect();
    all.sort_by_key(|file| (file.family(), std::cmp::Reverse(file.version())));
    all
}

pub fn scenarios() -> Vec<BuiltIn> {
    files(&SCENARIOS)
}

pub fn scenarios_by_theme() -> impl Iterator<Item = (&'static str, Vec<BuiltIn>)> {
    let themes = THEMES.into_iter();
    themes.map(|(theme, names)| (theme, names.iter().filter_map(|name| scenario(name)).collect()))
}

/// By name, newest version first.
pub fn presets() -> Vec<BuiltIn> {
    files(&PRESETS)
}

pub fn scenario(name: &str) -> Option<BuiltIn> {
    scenarios().into_iter().find(|scenario| scenario.name == name)
}

/// Finds `name@version`, or the newest version of a bare name.
pub fn preset(name: &str) -> Option<BuiltIn> {
    let name = name.trim().to_lowercase();
    presets().into_iter().find(|preset| preset.name == name || preset.family() == name)
}
