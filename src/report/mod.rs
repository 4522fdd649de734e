//! Results as people read them: tables in Markdown, and a page that compares runs.

mod calibration;
mod chart;
mod comparison;
mod evaluation;
mod facts;
mod marker;
mod page;
mod published;
mod section;
mod semeval;
mod summary;

use std::iter::once;

pub use comparison::Comparison;
pub use evaluation::{Confusion, Doubt, Evaluation, RelationScore, Tally};
pub use facts::FactTable;
pub use marker::Marker;

use crate::engine::Profile;
use crate::protocol::Results;
use crate::protocol::episodic::Accuracy;
use crate::store::{Known, Learned, Overview};

/// The paper's table: accuracy after each task, for each seed and as mean ± standard deviation.
#[doc(hidden)]
pub fn accuracy_table(results: &Results) -> String {
    let heading = once("After task".into()).chain((1..=results.mean.len()).map(|task| task.to_string()));
    let runs = results.runs.iter().map(|run| {
        once(format!("seed {}", run.seed))
            .chain(run.accuracy.iter().map(|accuracy| format!("{accuracy:.2}")))
            .collect()
    });
    let summary = results.mean.iter().zip(&results.std).map(|(mean, std)| format!("{mean:.2} ± {std:.2}"));
    markdown(heading, runs.chain([once("mean ± std".into()).chain(summary).collect::<Vec<_>>()]))
}

/// Accuracy in each setting, with its 95% interval.
#[doc(hidden)]
pub fn episodic_table(measured: &[Accuracy]) -> String {
    let row = |Accuracy { setting, accuracy, interval, episodes, .. }: &Accuracy| {
        [
            format!("{}-way {}-shot", setting.way, setting.shot),
            format!("{accuracy:.2} ± {interval:.2}"),
            episodes.to_string(),
        ]
    };
    markdown(["Setting", "Accuracy, 95% interval", "Episodes"], measured.iter().map(row))
}

/// What a store knows.
#[doc(hidden)]
pub fn relations_table(overview: &Overview) -> String {
    let row = |known: &Known| {
        let Known { relation, examples, looks_like, .. } = known;
        [
            relation.id.clone(),
            examples.to_string(),
            looks_like.join(", "),
            relation.description.clone(),
            checked_as(known),
        ]
    };
    markdown(
        ["Relation", "Examples", "Looks like", "Description", "Checked as"],
        overview.relations.iter().map(row),
    ) + &counts(&[(NEGATIVES, overview.negatives)])
}

/// What one call of `learn` changed, and which relations look alike.
#[doc(hidden)]
pub fn learned_table(Learned { overview, changes, steps, .. }: &Learned) -> String {
    let row = |(number, known): (usize, &Known)| {
        let Known { relation, examples, looks_like, .. } = known;
        let state = if number < changes.known_before { "known" } else { "new" };
        let described = if relation.description.is_empty() { "no" } else { "yes" };
        [
            relation.id.clone(),
            state.into(),
            changes.added[number].to_string(),
            examples.to_string(),
            described.into(),
            looks_like.join(", "),
            checked_as(known),
        ]
    };
    markdown(
        ["Relation", "Was", "Added", "Kept", "Described", "Looks like", "Checked as"],
        overview.relations.iter().enumerate().map(row),
    ) + &counts(&[
        (NEGATIVES, overview.negatives),
        ("Examples that it had already", changes.repeated),
        ("Labels corrected", changes.corrected),
        ("Pairs given a further relation, and kept under both", changes.ambiguous),
        ("Training steps", *steps),
    ])
}

fn checked_as(known: &Known) -> String {
    match &known.checked {
        Some(checked) if checked.symmetric => format!("{}, either way round", checked.statement),
        Some(checked) => checked.statement.clone(),
        None => "not checked".into(),
    }
}

const NEGATIVES: &str = "Examples of no relation";

/// A paragraph of those that are not zero.
fn counts(counts: &[(&str, usize)]) -> String {
    let lines: String = counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(what, count)| format!("{what}: {count}.\n"))
        .collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

/// Milliseconds a step for each op, the dearest first.
#[doc(hidden)]
pub fn profile_table(profile: &Profile) -> String {
    let mut ops: Vec<_> = profile.seconds.iter().map(|(&op, &seconds)| (op, seconds)).collect();
    ops.sort_by(|a, b| (b.1[0] + b.1[1]).total_cmp(&(a.1[0] + a.1[1])));
    let total = [0, 1].map(|pass| ops.iter().map(|(_, seconds)| seconds[pass]).sum::<f64>());
    let milliseconds = |seconds: f64| format!("{:.3}", 1e3 * seconds / profile.steps.max(1) as f64);
    let row = |(op, [forward, backward]): (&str, [f64; 2])| {
        let share = 100.0 * (forward + backward) / (total[0] + total[1]).max(f64::MIN_POSITIVE);
        [op.into(), milliseconds(forward), milliseconds(backward), format!("{share:.1}%")]
    };
    markdown(
        [&format!("Mean of {} steps", profile.steps), "Forward, ms", "Backward, ms", "Share"],
        ops.into_iter().chain([("all", total)]).map(row),
    )
}

/// A user's text must not end its cell, be markup, or steer the terminal.
fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        // Inside a word, an underscore is only that.
        let is_in_word = || {
            text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        if r"\|<[*`&~".contains(c) || c == '_' && !is_in_word() {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}

fn markdown(
    heading: impl IntoIterator<Item: AsRef<str>>,
    rows: impl Iterator<Item: IntoIterator<Item = String>>,
) -> String {
    let heading = heading.into_iter().map(|text| markdown_text(text.as_ref())).collect();
    let mut rows: Vec<Vec<_>> = once(heading)
        .chain(rows.map(|row| row.into_iter().map(|text| markdown_text(&text)).collect()))
        .collect();
    // One long cell does not widen all the others.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(60)).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_never_markdown() {
        assert_eq!(
            super::markdown_text("![a](b) *c* `d` __e__ f_g &amp;"),
            r"!\[a](b) \*c\* \`d\` \_\_e\_\_ f_g \&amp;"
        );
    }
}
