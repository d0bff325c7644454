//! Metrics as people read them: their names, and their values with units.

use crate::metrics::{Column, Difference, Figures, Metric, Run, Scope, Unit};
use crate::scenario::BASE;
use crate::units::Nanos;
use crate::units::text::{grouped, percent, rounded, seconds};

/// What a table shows where there was nothing to measure.
pub const NOTHING: &str = "-";

/// A column's label, with whose it is.
pub fn label(Column { scope, metric }: &Column) -> String {
    match scope {
        Scope::Run => metric.label().into(),
        part => format!("{} for {}", metric.label(), whose(part)),
    }
}

/// A part of a run, as a sentence names it.
pub fn whose(scope: &Scope) -> String {
    match scope {
        Scope::Run => "all calls".into(),
        Scope::Judged => "the judged calls".into(),
        Scope::Group(name) | Scope::Request(name) | Scope::Service(name) => name.clone(),
        Scope::Segment { group, request } => format!("{request} from {group}"),
    }
}

/// Whether a metric is shown in percent. A flag's mean is a share of seeds.
pub fn is_share(metric: Metric) -> bool {
    matches!(metric.unit(), Unit::Share | Unit::Flag)
}

/// A count, or a mean of counts.
pub fn count(value: f64) -> String {
    if value.fract() == 0.0 && value >= 0.0 { grouped(value as u64) } else { rounded(value) }
}

pub fn value(metric: Metric, value: f64) -> String {
    match metric.unit() {
        // The bins cannot place a wave to three digits.
        _ if metric == Metric::WavePeriod && value >= 0.95 => format!("{value:.1} s"),
        Unit::Count => count(value),
        Unit::Share | Unit::Flag => percent(value),
        Unit::Index => format!("{value:.2}"),
        Unit::Multiple => format!("{}x", rounded(value)),
        Unit::PerSecond => format!("{}/s", rounded(value)),
        Unit::Millis => seconds(value / 1e3),
        Unit::Seconds => seconds(value),
    }
}

/// The same, as a person would say it.
pub fn roughly(metric: Metric, figure: f64) -> String {
    match metric.unit() {
        Unit::Share | Unit::Flag => share(figure),
        Unit::Count if figure >= 10.0 => grouped(figure.round() as u64),
        Unit::Count | Unit::Multiple => about(figure),
        Unit::PerSecond => format!("{}/s", about(figure)),
        Unit::Millis => time(figure / 1e3),
        Unit::Seconds => time(figure),
        Unit::Index => value(metric, figure),
    }
}

/// With no zero at the end of its decimals.
fn decimal(value: f64, places: i32) -> f64 {
    (value * 10f64.powi(places)).round() / 10f64.powi(places)
}

/// To three digits from 100 up, and to two below.
pub fn about(value: f64) -> String {
    match value {
        ..0.995 => decimal(value, 2).to_string(),
        ..9.95 => decimal(value, 1).to_string(),
        _ => {
            let step = 10f64.powi((value.log10() as i32 - 2).max(0));
            grouped(((value / step).round() * step) as u64)
        }
    }
}

/// Only none is `0%`, and only all is `100%`.
pub fn share(share: f64) -> String {
    match share {
        0.0005..0.0995 | 0.9005..0.9995 => format!("{}%", decimal(share * 100.0, 1)),
        0.0995..0.9005 => format!("{:.0}%", share * 100.0),
        _ => percent(share),
    }
}

/// A length of time, from seconds.
pub fn time(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let two = |large: u64, unit, small: u64, lesser| match small {
        0 => format!("{large} {unit}"),
        _ => format!("{large} {unit} {small} {lesser}"),
    };
    match seconds {
        0.0 => "0 s".into(),
        ..0.9995 => format!("{} ms", about(seconds * 1e3)),
        ..119.5 => format!("{} s", about(seconds)),
        ..600.0 => two(whole / 60, "min", whole % 60, "s"),
        ..7170.0 => format!("{} min", (whole + 30) / 60),
        _ => two((whole + 30) / 3600, "h", (whole + 30) / 60 % 60, "min"),
    }
}

/// The time of day at which a run starts, if its scenario has a clock.
pub fn clock(run: &Run) -> Option<Nanos> {
    run.info.observed.iter().find_map(|observed| observed.time_of_day)
}

/// `02:13`, or `02:13:30`, from seconds since midnight.
pub fn time_of_day(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let minute = format!("{:02}:{:02}", whole / 3600 % 24, whole / 60 % 60);
    if whole.is_multiple_of(60) { minute } else { format!("{minute}:{:02}", whole % 60) }
}

/// A time of a run, from seconds since its start.
pub fn moment(run: &Run, seconds: f64) -> String {
    clock(run).map_or(time(seconds), |start| time_of_day(start.secs() + seconds))
}

/// A variant's name, less what the user never chose: `compare` puts a folder's before it.
pub fn name(variant: &str) -> &str {
    variant.strip_suffix(BASE).and_then(|folder| folder.strip_suffix('/')).unwrap_or(variant)
}

/// The same within a sentence, where some names would read as words.
pub fn called(variant: &str) -> String {
    const WORDS: [&str; 12] =
        ["all", "any", "both", "each", "half", "it", "no", "none", "one", "some", "that", "this"];
    if WORDS.contains(&variant) { format!("variant {variant}") } else { name(variant).into() }
}

/// A variant's figure. A flag is shown as a number of seeds, and `recovered` with its time.
pub fn figure(figures: &Figures, metric: Metric) -> String {
    let Some(mean) = figures.get(metric) else { return NOTHING.into() };
    let seeds = figures.by_seed(metric).len();
    match (metric, figures.get(Metric::RecoveryTime)) {
        (Metric::Recovered, Some(time)) if mean == 1.0 && time > 0.0 => {
            format!("in {}", seconds(time))
        }
        (Metric::Recovered, _) if mean == 1.0 && figures.get(Metric::Unhealthy) > Some(0.0) => {
            "at once".into()
        }
        // A period that only a few seeds show is not the variant's.
        (Metric::WavePeriod, _) if seeds * 2 <= figures.by_seed(Metric::Waves).len() => {
            NOTHING.into()
        }
        _ if metric.unit() != Unit::Flag => value(metric, mean),
        _ if mean == 0.0 => "no".into(),
        _ if mean == 1.0 => "yes".into(),
        _ => format!("{:.0} of {seeds}", mean * seeds as f64),
    }
}

/// A difference with its 95% interval, both to the three digits of the larger.
pub fn difference(metric: Metric, Difference { mean, margin }: Difference) -> String {
    let larger = mean.abs().max(margin.unwrap_or(0.0));
    let (scale, unit) = match metric.unit() {
        // What is left of equal values after a subtraction is not a difference.
        _ if larger < 1e-9 => return "0".into(),
        Unit::Multiple => (1.0, "x"),
        Unit::Share | Unit::Flag => (100.0, " pt"),
        Unit::Millis if larger < 1e3 => (1.0, " ms"),
        Unit::Millis if larger >= 120e3 => (1.0 / 60e3, " min"),
        Unit::Seconds if larger >= 120.0 => (1.0 / 60.0, " min"),
        Unit::Millis => (1e-3, " s"),
        Unit::Seconds => (1.0, " s"),
        Unit::PerSecond => (1.0, "/s"),
        Unit::Count | Unit::Index => (1.0, ""),
    };
    let decimals = (2.0 - (larger * scale).log10().floor()).clamp(0.0, 3.0) as usize;
    // Rounded up, so that an interval never looks tighter than it is.
    let digit = 10f64.powi(-(decimals as i32));
    let margin = margin.map(|margin| (margin * scale / digit - 1e-6).ceil().abs() * digit);
    let margin = margin.map_or(String::new(), |margin| format!(" ± {margin:.decimals$}"));
    format!("{:+.decimals$}{margin}{unit}", mean * scale)
}

/// `a`, `a and b`, `a, b and c`; a long list ends in a count.
pub fn list(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    const LONGEST: usize = 6;
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    if items.len() > LONGEST {
        let more = items.drain(LONGEST - 1..).count();
        items.push(format!("{more} more"));
    }
    whole_list(items)
}

/// The same, however long.
pub fn whole_list(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// `1 seed`, `3 seeds`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}
