//! What `compare --fail-if-worse` found.

use super::document::Statement;
use super::words::{self, counted, list, name};
use crate::metrics::{Run, Unit, VariantId};
use crate::study::changes::Change;
use crate::study::regression::Gate;

/// A sentence for each figure that got clearly worse.
pub fn failures(gate: &Gate) -> Vec<String> {
    let sentence = |Change { variant, against, column, value, other_value, .. }: &Change| {
        let [after, before] = [value, other_value].map(|mean| words::value(column.metric, *mean));
        let (label, [later, earlier]) =
            (words::label(column), [variant, against].map(|it| name(it)));
        match column.metric.unit() {
            Unit::Flag => format!(
                "In {later}, {label} holds in {after} of the seeds, against {before} in {earlier}."
            ),
            _ => {
                format!("In {later}, {label} is {after} on average, against {before} in {earlier}.")
            }
        }
    };
    gate.regressions.iter().map(sentence).collect()
}

/// What got worse or that nothing did, and whatever it could not hold like against like.
pub fn statements(run: &Run, gate: &Gate) -> Vec<Statement> {
    let names =
        |places: &[VariantId]| list(places.iter().map(|one| name(&run.variants[*one].name)));
    let excused = list(
        gate.excused
            .iter()
            .map(|it| format!("{} in {}", words::label(&it.column), name(&it.variant))),
    );
    let remarks = [
        (names(&gate.unpaired), "Not judged, for lack of a namesake"),
        (names(&gate.other_work), "Given other work than before, and judged all the same"),
        (
            names(&gate.other_objective),
            "Held to another `recovery`, so the columns that depend on it were not judged",
        ),
        (excused, "Excused, since more calls succeed and so count in it"),
    ];
    let remarks = remarks
        .into_iter()
        .filter(|it| !it.0.is_empty())
        .map(|(who, what)| format!("{what}: {who}."));
    let passed = format!("Nothing is clearly worse, of {} tested.", counted(gate.tests, "figure"));
    let result = match gate.regressions.len() {
        0 => Statement::new("Passed", [passed]),
        _ => Statement::new("Worse", failures(gate)).keeping(usize::MAX),
    };
    [result, Statement::new("Gate", remarks)]
        .into_iter()
        .filter(|it| !it.sentences.is_empty())
        .collect()
}
