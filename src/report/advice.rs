use crate::metrics::{Figures, Metric, Visibility};
use crate::study::advice::Advice;
pub const SCENARIO: &str = "advised.toml";
pub fn text(advice: &Advice) -> String {
    let mut text = format!("tried {} troubled {}\n", advice.tried.len(), advice.is_troubled);
    for one in &advice.run.variants {
        let f = Figures::of(Visibility::FULL, one);
        text += &format!(
            "{} harm {:.4?} success {:.4?} rec {:.2?} seeds {}\n",
            one.name,
            f.get(Metric::Harm),
            f.get(Metric::Success),
            f.get(Metric::Recovered),
            one.trials.len()
        );
    }
    for pick in &advice.picks {
        text += &format!(
            "   {} || {}\n",
            Vec::from_iter(pick.change.settings().iter().map(|it| it.to_string())).join(", "),
            Vec::from_iter(pick.ranges.iter().map(|it| format!("{}..{}", it.low, it.high.value())))
                .join(", ")
        );
    }
    for one in advice.variants.iter().skip(1) {
        for s in super::snippet::snippets(&advice.variants[0], one) {
            text += &s.text;
        }
    }
    text
}
