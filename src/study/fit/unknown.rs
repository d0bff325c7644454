//! A setting that `fit` is to find. The search sees it as a position from 0 to 1 in its range.

use crate::scenario::Variant;
use crate::study::range::Range;
use crate::study::{StudyError, StudyInput};
use crate::units::text::printable;

/// A range whose ends differ by this factor is searched by ratios rather than by differences.
const WIDE: f64 = 4.0;

#[derive(Clone, Debug)]
pub struct Unknown {
    pub path: String,
    pub range: Range,
    whole: bool,
}

impl Unknown {
    /// Reads `PATH=LOW..HIGH`, and checks that it changes `variant`.
    pub fn parse(text: &str, input: StudyInput, variant: &str) -> Result<Self, StudyError> {
        let (path, range) =
            text.split_once('=').ok_or_else(|| StudyError::NoRange(printable(text)))?;
        let (path, range) = (printable(path.trim()), Range::parse(range)?);
        let middle = (range.low + range.high) / 2.0;
        let whole = input.is_whole(variant, &path, &range.form, middle);
        let unknown = Self { path, range, whole };
        let [low, high] = [0.0, 1.0].map(|end| {
            let scenario = input.scenario.with_facts(variant, &[unknown.assignment(end)])?;
            scenario.variant(variant, input.overrides)
        });
        match low?.tree == high?.tree {
            true => Err(StudyError::NoEffect(unknown.path)),
            false => Ok(unknown),
        }
    }

    fn is_wide(&self) -> bool {
        self.range.low > 0.0 && self.range.high >= WIDE * self.range.low
    }

    /// Where the variant's own value lies in the range, or the end that is nearest to it.
    pub fn position_in(&self, variant: &Variant) -> Option<f64> {
        let node = self.path.split('.').try_fold(&variant.tree, |node, key| node.get(key))?;
        let Range { low, high, .. } = self.range;
        let value = self.range.number_of(node.scalar()?)?.clamp(low, high);
        Some(match self.is_wide() {
            true => (value / low).ln() / (high / low).ln(),
            false => (value - low) / (high - low),
        })
    }

    pub fn value(&self, position: f64) -> f64 {
        let Range { low, high, .. } = self.range;
        let value = match self.is_wide() {
            true => low * (high / low).powf(position),
            false => low + (high - low) * position,
        };
        // Digits enough for a thousand places in the range, or for three of its own.
        let digit =
            10f64.powf((value / 100.0).min((high - low) / 1000.0).max(1e-9).log10().floor());
        let digit = if self.whole { digit.max(1.0) } else { digit };
        ((value / digit).round() * digit).clamp(low, high)
    }

    /// As the scenario writes it.
    pub fn text(&self, position: f64) -> String {
        self.range.form.write(self.value(position))
    }

    pub fn assignment(&self, position: f64) -> String {
        format!("{}={}", self.path, self.text(position))
    }
}
