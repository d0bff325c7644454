//! A variant's figures beside its attempts: running totals, or exact values at the cursor.

use std::ops::Range;

use super::ViewContext;
use crate::metrics::{Height, Metric, wave_period};
use crate::tui::index::VariantView;
use crate::tui::paint::Phrase;
use crate::tui::window::TimeAxis;
use crate::units::Nanos;
use crate::units::text::{grouped, rounded, seconds};

pub const OUTCOMES: [&str; 5] = ["success", "429", "5xx", "timeout", "other"];

pub fn count(value: f64, of: &str) -> Phrase {
    Phrase::count(grouped(value as u64), of)
}

pub fn figures(ctx: &ViewContext, axis: TimeAxis, variant: &VariantView) -> Vec<Phrase> {
    match ctx.cursor_span(axis) {
        Some(span) if variant.recorded_part(&span).is_some() => at_cursor(ctx, variant, &span),
        Some(span) => vec![count(variant.returns(&span, Height::Peak).count, "retries due")],
        None if ctx.by_outcome() => outcomes(ctx, variant, &variant.so_far()),
        None => running(variant),
    }
}

/// How the connected clients stand at a time, if there are any.
pub fn connections(variant: &VariantView, time: Nanos) -> Option<Vec<Phrase>> {
    let tally = variant.client_frame(time)?.totals().connections?;
    let connected = variant.clients_at(time).and_then(|bin| bin.connected);
    let offline = seconds(tally.offline_s / tally.clients.max(1) as f64);
    Some(vec![
        count(connected.unwrap_or(tally.connected) as f64, "connected"),
        count(tally.stranded as f64, Metric::Stranded.label()),
        Phrase::count(offline, "offline each"),
    ])
}

fn running(variant: &VariantView) -> Vec<Phrase> {
    let traffic = variant.traffic(&variant.so_far());
    let waiting = variant.clients_at(variant.now).map_or(0, |bin| bin.waiting);
    let amplification = match traffic.calls {
        0.0 => "-".into(),
        calls => format!("{:.2}x", traffic.sent.total() / calls),
    };
    let waves = variant.waves();
    let mut figures = vec![
        count(traffic.ended.sum[0], Metric::Succeeded.label()),
        count(traffic.gave_up, Metric::GaveUp.label()),
        Phrase::count(amplification, Metric::Amplification.label()),
        count(waiting as f64, "waiting"),
        count(traffic.sent.total(), "attempts"),
        Phrase::named("peak", format!("{}/s", rounded(variant.per_second(traffic.sent.peak)))),
        count(waves.len() as f64, if waves.len() == 1 { "wave " } else { "waves" }),
    ];
    if let Some(connections) = connections(variant, variant.now) {
        // Where all calls are handshakes, these say what the first two would.
        let has_only_those = variant.plan.each_part().all(|part| part.objective.handshakes);
        figures.splice(..if has_only_those { 2 } else { 0 }, connections);
    }
    // The last few waves give the period, and cost the same however many came before.
    let period = wave_period(&waves[waves.len().saturating_sub(32)..]).filter(|_| waves.len() > 2);
    figures.extend(period.map(|period| Phrase::count(seconds(period.secs()), "apart")));
    figures
}

/// Only the kinds that some variant has met, so that the row has room for them.
fn outcomes(ctx: &ViewContext, variant: &VariantView, span: &Range<Nanos>) -> Vec<Phrase> {
    let (met, ended) = (outcomes_met(ctx), variant.traffic(span).ended.sum);
    let figure =
        |kind: usize| Phrase::named(&format!("{}:", OUTCOMES[kind]), grouped(ended[kind] as u64));
    (0..OUTCOMES.len()).filter(|kind| met[*kind]).map(figure).collect()
}

pub fn outcomes_met(ctx: &ViewContext) -> [bool; 5] {
    let mut met = [true, false, false, false, false];
    for variant in &ctx.variants {
        let ended = variant.traffic(&variant.so_far()).ended.sum;
        met.iter_mut().zip(ended).for_each(|(met, count)| *met |= count > 0.0);
    }
    met
}

fn at_cursor(ctx: &ViewContext, variant: &VariantView, span: &Range<Nanos>) -> Vec<Phrase> {
    let traffic = variant.traffic(span);
    let rate = |name, rate: f64| Phrase::named(name, format!("{}/s", rounded(rate)));
    let ended = outcomes(ctx, variant, span);
    let mut figures = match ctx.by_outcome() {
        true => [ended, vec![rate("peak", variant.per_second(traffic.ended.peak))]].concat(),
        false => {
            let [first, retries] = traffic.sent.sum;
            let peak = rate("peak", variant.per_second(traffic.sent.peak));
            [vec![count(first, "first"), count(retries, "retries"), peak], ended].concat()
        }
    };
    figures.extend(variant.load(span).capacity.map(|capacity| rate("capacity", capacity)));
    figures
}
