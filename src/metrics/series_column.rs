//! The columns of the time series, and their means over any stretch of time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{ClientBin, Series, band_range_ms};
use crate::model::clients::ClientTally;
use crate::model::server::ServerTally;
use crate::units::Nanos;

/// A column of `timeseries.csv`, or a sum of them that dashboards usually show.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SeriesColumn {
    #[serde(skip)]
    name: &'static str,
    #[serde(skip)]
    source: Source,
}

type Read = fn(&Series, usize) -> Option<f64>;

#[derive(Clone, Copy, Debug)]
enum Source {
    /// By its place among the counters.
    ClientCount(usize),
    ServerCount(usize),
    /// Any other amount within a bin.
    Amount(Read),
    /// At the end of a bin.
    Level(Read),
    Percentile(f64, fn(&ClientBin) -> Option<f32>),
}

const OTHERS: [(&str, Source); 16] = {
    use Source::{Amount, Level, Percentile};
    [
        ("failures", Amount(|it, bin| Some(it.clients[bin].tally.failed() as f64))),
        ("http_5xx", Amount(|it, bin| Some(it.clients[bin].tally.http_5xx() as f64))),
        ("in_flight", Level(|it, bin| Some(it.clients[bin].in_flight as f64))),
        ("waiting", Level(|it, bin| Some(it.clients[bin].waiting as f64))),
        ("connected", Level(|it, bin| Some(it.clients[bin].connected? as f64))),
        ("call_p50_ms", Percentile(0.5, |bin| bin.call_p50_ms)),
        ("call_p99_ms", Percentile(0.99, |bin| bin.call_p99_ms)),
        ("backlog", Level(|it, bin| Some(it.server.get(bin)?.backlog.into()))),
        ("queued", Level(|it, bin| Some(it.server.get(bin)?.queued.into()))),
        ("backends_up", Level(|it, bin| Some(it.server.get(bin)?.backends_up.into()))),
        ("backends_healthy", Level(|it, bin| Some(it.server.get(bin)?.backends_healthy.into()))),
        ("capacity_per_s", Level(|it, bin| it.server.get(bin)?.capacity)),
        ("useful_work_s", Amount(|it, bin| Some(it.server.get(bin)?.work.useful))),
        ("wasted_work_s", Amount(|it, bin| Some(it.server.get(bin)?.work.wasted))),
        ("overhead_work_s", Amount(|it, bin| Some(it.server.get(bin)?.work.overhead))),
        ("idle_work_s", Amount(|it, bin| it.server.get(bin)?.work.idle)),
    ]
};

impl SeriesColumn {
    pub fn all() -> impl Iterator<Item = Self> {
        let clients = ClientTally::NAMES.iter().copied().zip((0..).map(Source::ClientCount));
        let server = ServerTally::NAMES.iter().copied().zip((0..).map(Source::ServerCount));
        clients.chain(server).chain(OTHERS).map(|(name, source)| Self { name, source })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|column| column.name == name)
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether it adds up over time. Its means are then for each second.
    pub fn is_count(self) -> bool {
        !self.is_level() && !self.is_latency()
    }

    pub fn is_level(self) -> bool {
        matches!(self.source, Source::Level(_))
    }

    pub fn is_latency(self) -> bool {
        matches!(self.source, Source::Percentile(..))
    }

    /// Its mean over each stretch, as a dashboard would show it. `None` where the series does not
    /// reach, or had nothing to measure.
    pub fn means(
        self,
        series: &Series,
        bin: Nanos,
        stretches: impl Iterator<Item = Range<Nanos>>,
    ) -> Vec<Option<f64>> {
        let bins = series.clients.len();
        // The total, and the bins with a value, before each bin: long windows then cost no more.
        let mut before = vec![(0.0, 0.0)];
        for at in 0..bins {
            let ((total, known), value) = (before[at], self.in_bin(series, at));
            before.push((total + value.unwrap_or(0.0), known + f64::from(value.is_some())));
        }
        let up_to = |place: f64| {
            let at = (place as usize).min(bins - 1);
            let (a, b, part) = (before[at], before[at + 1], place - at as f64);
            (a.0 + (b.0 - a.0) * part, a.1 + (b.1 - a.1) * part)
        };
        let mean = |stretch: Range<Nanos>| {
            let [from, to] = [stretch.start, stretch.end].map(|it| it.0 as f64 / bin.0 as f64);
            // A moment is the bin that ends at it.
            let (from, to) = if from < to { (from, to) } else { (to.round() - 1.0, to.round()) };
            if from < 0.0 || to > bins as f64 {
                return None;
            }
            if let Source::Percentile(share, of_bin) = self.source {
                return percentile(
                    &series.clients[from as usize..to.ceil() as usize],
                    share,
                    of_bin,
                );
            }
            let ((start, known_before), (end, known)) = (up_to(from), up_to(to));
            let per = if self.is_count() { bin.secs() } else { 1.0 };
            (known > known_before).then(|| (end - start) / (known - known_before) / per)
        };
        stretches.map(mean).collect()
    }

    fn in_bin(self, series: &Series, bin: usize) -> Option<f64> {
        match self.source {
            Source::ClientCount(at) => Some(series.clients[bin].tally.values()[at] as f64),
            Source::ServerCount(at) => Some(series.server.get(bin)?.tally.values()[at] as f64),
            Source::Amount(read) | Source::Level(read) => read(series, bin),
            Source::Percentile(..) => None,
        }
    }
}

/// Estimated within its band, as Prometheus does. It must lie among the bins' own percentiles.
fn percentile(
    bins: &[ClientBin],
    share: f64,
    of_bin: fn(&ClientBin) -> Option<f32>,
) -> Option<f64> {
    let own = || bins.iter().filter_map(of_bin).map(f64::from);
    // The joined bins of a long live run have none of their own.
    let (least, most) = (own().reduce(f64::min), own().reduce(f64::max));
    let mut bands = [0.0; 256];
    for &(band, calls) in bins.iter().flat_map(|bin| &bin.bands) {
        bands[usize::from(band)] += f64::from(calls);
    }
    let mut rank = share * bands.iter().sum::<f64>();
    for (band, calls) in (0..=u8::MAX).zip(bands).filter(|band| band.1 > 0.0) {
        if rank <= calls {
            let (from, to) = band_range_ms(band);
            let estimate = from + (to - from) * rank / calls;
            return Some(estimate.clamp(least.unwrap_or(0.0), most.unwrap_or(f64::MAX)));
        }
        rank -= calls;
    }
    most
}

impl PartialEq for SeriesColumn {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl From<SeriesColumn> for String {
    fn from(column: SeriesColumn) -> Self {
        column.name.into()
    }
}

impl TryFrom<String> for SeriesColumn {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::named(&name).ok_or_else(|| format!("`{name}` is not a column of the time series"))
    }
}
