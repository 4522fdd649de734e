//! Results as people read them.

use crate::protocol::Results;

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

    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}
