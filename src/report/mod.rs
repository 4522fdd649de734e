//! Results as people read them.

use crate::engine::Profile;
use crate::protocol::Results;
use crate::protocol::episodic::Accuracy;

/// The paper's table in Markdown: accuracy after each task, for each seed and as mean ± standard deviation.
pub fn accuracy_table(results: &Results) -> String {
    let row = |label: String, cells: Vec<String>| [vec![label], cells].concat();
    let mut rows =
        vec![row("After task".into(), (1..=results.mean.len()).map(|task| task.to_string()).collect())];
    for run in &results.runs {
        rows.push(row(
            format!("seed {}", run.seed),
            run.accuracy.iter().map(|accuracy| format!("{accuracy:.2}")).collect(),
        ));
    }
    let summary = results.mean.iter().zip(&results.std).map(|(mean, std)| format!("{mean:.2} ± {std:.2}"));
    rows.push(row("mean ± std".into(), summary.collect()));
    markdown(rows)
}

/// Accuracy in each setting with its 95% interval, in Markdown.
pub fn episodic_table(measured: &[Accuracy]) -> String {
    let row = |Accuracy { setting, accuracy, interval, episodes, .. }: &Accuracy| {
        vec![
            format!("{}-way {}-shot", setting.way, setting.shot),
            format!("{accuracy:.2} ± {interval:.2}"),
            episodes.to_string(),
        ]
    };
    markdown(
        [vec!["Setting".into(), "Accuracy, 95% interval".into(), "Episodes".into()]]
            .into_iter()
            .chain(measured.iter().map(row))
            .collect(),
    )
}

/// Milliseconds a step for each op, the dearest first, in Markdown.
pub fn profile_table(profile: &Profile) -> String {
    let mut ops: Vec<_> = profile.seconds.iter().map(|(&op, &seconds)| (op, seconds)).collect();
    ops.sort_by(|a, b| (b.1[0] + b.1[1]).total_cmp(&(a.1[0] + a.1[1])));
    let total = [0, 1].map(|pass| ops.iter().map(|(_, seconds)| seconds[pass]).sum::<f64>());
    let milliseconds = |seconds: f64| format!("{:.3}", 1e3 * seconds / profile.steps.max(1) as f64);
    let row = |(op, [forward, backward]): (&str, [f64; 2])| {
        let share = 100.0 * (forward + backward) / (total[0] + total[1]).max(f64::MIN_POSITIVE);
        vec![op.into(), milliseconds(forward), milliseconds(backward), format!("{share:.1}%")]
    };
    let heading = vec![
        format!("Mean of {} steps", profile.steps),
        "Forward, ms".into(),
        "Backward, ms".into(),
        "Share".into(),
    ];
    markdown([heading].into_iter().chain(ops.into_iter().chain([("all", total)]).map(row)).collect())
}

/// The first row is the heading.
fn markdown(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}
