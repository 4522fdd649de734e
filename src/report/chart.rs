//! The geometry of the chart of accuracy after each task.

use serde_json::{Value, json};

use super::section::{Labelled, Section};

/// Of the plot, in the SVG's units.
const WIDTH: f64 = 820.0;
const HEIGHT: f64 = 340.0;
/// The rest are in the table, where they do not hide each other.
const PUBLISHED_CURVES: usize = 3;

pub fn chart(section: &Section) -> Value {
    let tasks = section.tasks();
    let published: Vec<_> =
        section.published.iter().flat_map(|known| &known.methods).take(PUBLISHED_CURVES).collect();
    let edge = |Labelled { results, .. }: &Labelled, side: f64| -> Vec<f64> {
        results
            .mean
            .iter()
            .zip(&results.std)
            .map(|(mean, std)| (mean + side * std).clamp(0.0, 100.0))
            .collect()
    };
    let own = section
        .experiments
        .iter()
        .flat_map(|experiment| [edge(experiment, -1.0), edge(experiment, 1.0)])
        .flatten();
    let values = own.chain(published.iter().flat_map(|curve| curve.accuracy.iter().copied().take(tasks)));
    let (least, most) =
        values.fold((95f64, 5f64), |(least, most), value| (least.min(value), most.max(value)));
    let step = if most - least > 50.0 { 10.0 } else { 5.0 };
    let bottom = (least / step).floor() * step;
    let top = ((most / step).ceil() * step).max(bottom + step);

    let round = |value: f64| (10.0 * value).round() / 10.0;
    let x = |task: usize| round(WIDTH * (task as f64 + 0.25) / (tasks as f64 - 0.5));
    let y = |value: f64| round(HEIGHT * (top - value) / (top - bottom));
    let points = |values: &[f64]| -> Vec<[f64; 3]> {
        values.iter().take(tasks).enumerate().map(|(task, &value)| [x(task), y(value), value]).collect()
    };
    let own = |experiment: &Labelled| {
        let band: Vec<_> = points(&edge(experiment, 1.0))
            .into_iter()
            .chain(points(&edge(experiment, -1.0)).into_iter().rev())
            .collect();
        json!({"label": experiment.label, "points": points(&experiment.results.mean), "band": band})
    };
    let levels = (0..=((top - bottom) / step) as usize).map(|level| bottom + step * level as f64);
    json!({
        "width": WIDTH,
        "height": HEIGHT,
        "tasks": (0..tasks).step_by(tasks.div_ceil(20)).map(|task| (x(task), task + 1)).collect::<Vec<_>>(),
        "levels": levels.map(|level| (y(level), level as u32)).collect::<Vec<_>>(),
        "own": section.experiments.iter().map(own).collect::<Vec<_>>(),
        "published": published.iter().map(|curve| json!({"label": curve.name, "points": points(&curve.accuracy)})).collect::<Vec<_>>(),
    })
}
