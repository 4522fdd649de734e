//! A comparison as one HTML page, which loads nothing and runs no script.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::Comparison;
use super::chart::chart;
use super::section::{Labelled, Section, settings};
use crate::data::write_atomically;
use crate::error::InFile;
use crate::protocol::{Results, Run};
use crate::{Error, Result};

impl Comparison {
    /// The page.
    pub fn html(&self) -> String {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_filter("fixed", |value: f64, places: usize| format!("{value:.places$}"));
        let context = json!({"sections": self.sections.iter().map(section).collect::<Vec<_>>()});
        // The name's ending is what has every value escaped.
        environment
            .render_named_str("page.html", include_str!("page.html"), Serde(context))
            .expect("a valid template")
    }

    /// Writes the page to a file, whole or not at all. It replaces only such a page.
    pub fn write(&self, path: &Path) -> Result<()> {
        Self::require_replaceable(path)?;
        write_atomically(path, self.html().as_bytes())
    }

    /// Refuses a file that has anything in it but a page of relata's.
    pub fn require_replaceable(path: &Path) -> Result<()> {
        let mut beginning = Vec::new();
        if path.exists() {
            File::open(path).and_then(|file| file.take(1024).read_to_end(&mut beginning)).in_file(path)?;
        }
        if beginning.is_empty()
            || String::from_utf8_lossy(&beginning).contains("<title>relata report</title>")
        {
            return Ok(());
        }
        Err(Error::file(
            path,
            "this is not a report of relata's, so it is left alone; move it, or choose another --out",
        ))
    }
}

fn section(section: &Section) -> Value {
    json!({
        "title": section.title,
        "is_published_data": section.published.map(|known| known.data_sha256 == section.experiments[0].results.data_sha256),
        "tasks": section.tasks(),
        "chart": chart(section),
        "rows": section.rows(),
        "experiments": section.experiments.iter().map(experiment).collect::<Vec<_>>(),
        "clusters": clusters(&section.experiments),
        "markdown": section.markdown(),
        "latex": section.latex(),
    })
}

fn experiment(Labelled { label, results }: &Labelled) -> Value {
    let config = json!(results.config);
    let last = results.mean.len() - 1;
    let on_task = |task: usize| [task, last].map(|after| mean(results, |run| run.task_accuracy[after][task]));
    let has_each_task = results.runs.iter().all(|run| !run.task_accuracy.is_empty());
    json!({
        "label": label,
        "is_timed": results.runs.iter().all(|run| run.train_seconds + run.eval_seconds > 0.0),
        "settings": settings(&config).collect::<Vec<_>>(),
        "on_tasks": (0..=last).filter(|_| has_each_task).map(on_task).collect::<Vec<_>>(),
        "seeds": results.runs.len(),
        "steps": mean(results, |run| run.steps as f64),
        "train_seconds": mean(results, |run| run.train_seconds),
        "eval_seconds": mean(results, |run| run.eval_seconds),
        "device": results.device,
    })
}

fn mean(results: &Results, of: impl Fn(&Run) -> f64) -> f64 {
    results.runs.iter().map(of).sum::<f64>() / results.runs.len() as f64
}

/// One run's clusters serve for every experiment, so that their matrices can be compared. The most confused come first.
fn clusters(experiments: &[Labelled]) -> Vec<Value> {
    let named = experiments.iter().filter(|experiment| !experiment.results.relations.is_empty());
    let runs = named.flat_map(|Labelled { results, .. }| results.runs.iter().map(move |run| (results, run)));
    let Some((source, run)) =
        runs.filter(|(_, run)| !run.similar.is_empty()).rev().max_by_key(|(results, _)| results.config.tasks)
    else {
        return Vec::new();
    };
    let tallies: Vec<_> =
        experiments.iter().map(|experiment| (&experiment.label, Answers::of(&experiment.results))).collect();
    let mut clusters: Vec<_> = run.similar.iter().collect();
    clusters.sort_by_cached_key(|members| {
        let pairs =
            members.iter().flat_map(|&a| members.iter().map(move |&b| (a, b))).filter(|(a, b)| a != b);
        let confused =
            pairs.flat_map(|(a, b)| tallies.iter().filter_map(move |(_, answers)| answers.percent(a, b)));
        std::cmp::Reverse((confused.sum::<f64>() * 100.0 / members.len() as f64) as u64)
    });
    let cluster = |members: &Vec<usize>| {
        let matrix = |(label, answers): &(&String, Answers)| {
            let row = |&label: &usize| {
                members.iter().map(|&answer| answers.percent(label, answer)).collect::<Vec<_>>()
            };
            json!({"label": label, "rows": members.iter().map(row).collect::<Vec<_>>()})
        };
        json!({
            "relations": members.iter().map(|&member| &source.relations[member]).collect::<Vec<_>>(),
            "matrices": tallies.iter().filter(|(_, answers)| !answers.totals.is_empty()).map(matrix).collect::<Vec<_>>(),
        })
    };
    clusters.into_iter().map(cluster).collect()
}

/// An experiment's last answers, over all of its seeds.
#[derive(Default)]
struct Answers {
    counts: HashMap<(usize, usize), f64>,
    totals: HashMap<usize, f64>,
}

impl Answers {
    fn of(results: &Results) -> Self {
        let mut answers = Self::default();
        for &[label, answer, count] in results.runs.iter().flat_map(|run| &run.confusion) {
            *answers.counts.entry((label, answer)).or_default() += count as f64;
            *answers.totals.entry(label).or_default() += count as f64;
        }
        answers
    }

    /// The share of a label's sentences that got this answer, if it had any.
    fn percent(&self, label: usize, answer: usize) -> Option<f64> {
        Some(100.0 * self.counts.get(&(label, answer)).unwrap_or(&0.0) / self.totals.get(&label)?)
    }
}
