//! What monitoring recorded of a real incident, and how far a run is from it.

use serde::{Deserialize, Serialize};

use super::{Series, SeriesColumn};
use crate::units::Nanos;

/// The mean over a stretch of the run, or a level at one moment. A count is for each second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub from: Nanos,
    pub to: Nanos,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub column: SeriesColumn,
    /// Where it came from, in words.
    pub source: String,
    /// In order of time, and all within the run.
    pub points: Vec<Point>,
    /// What the clock showed at time 0, in the zone that the user wrote. Absent for elapsed times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_of_day: Option<Nanos>,
}

/// An observed series beside a run's, over the points that both have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub observed_mean: f64,
    pub run_mean: f64,
    /// The mean size of the difference at a point.
    pub typical: f64,
    /// The point at which they are furthest apart, and the run's value there.
    pub widest: (Point, f64),
}

impl Point {
    pub fn middle(&self) -> Nanos {
        self.from + (self.to - self.from).scaled(0.5)
    }
}

impl Observed {
    /// A trial's own value for each point, averaged over the same time.
    pub fn counterpart(&self, series: &Series, bin: Nanos) -> Vec<Option<f64>> {
        self.column.means(series, bin, self.points.iter().map(|point| point.from..point.to))
    }

    ///  `None` if they have no point in common.
    pub fn gap(&self, series: &Series, bin: Nanos) -> Option<Gap> {
        let own = self.counterpart(series, bin);
        let pairs: Vec<_> =
            self.points.iter().zip(own).filter_map(|(point, own)| Some((*point, own?))).collect();
        let apart = |pair: &(Point, f64)| (pair.0.value - pair.1).abs();
        let mean = |of: &dyn Fn(&(Point, f64)) -> f64| {
            pairs.iter().map(of).sum::<f64>() / pairs.len() as f64
        };
        Some(Gap {
            widest: *pairs.iter().max_by(|a, b| apart(a).total_cmp(&apart(b)))?,
            observed_mean: mean(&|pair| pair.0.value),
            run_mean: mean(&|pair| pair.1),
            typical: mean(&apart),
        })
    }

    /// The point that best stands for a moment, if any covers it.
    pub fn at(&self, time: Nanos) -> Option<&Point> {
        let next = self.points.partition_point(|point| point.middle() < time);
        let near = &self.points[next.saturating_sub(1)..self.points.len().min(next + 1)];
        let covering = near.iter().filter(|point| (point.from..=point.to).contains(&time));
        covering.min_by_key(|point| point.middle().0.abs_diff(time.0))
    }
}
