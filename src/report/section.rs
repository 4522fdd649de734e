//! The experiments on one set of data, and labels that tell them apart.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::published::Published;
use crate::config::changed_keys;
use crate::encoder::DEFAULT_MODEL;
use crate::protocol::Results;

pub struct Section {
    pub title: String,
    pub experiments: Vec<Labelled>,
    pub published: Option<&'static Published>,
}

pub struct Labelled {
    /// The method, and the settings that are unusual for it or that set it apart here.
    pub label: String,
    pub results: Results,
}

impl Section {
    /// There must be at least one.
    pub fn new(all: Vec<Results>) -> Self {
        let published = all.iter().find_map(Published::of);
        let Results { config: first, data_sha256, .. } = &all[0];
        let has_one_model = all.iter().all(|results| results.config.model == first.model);
        let model = if has_one_model && !first.model.is_empty() {
            format!(", {}", first.model)
        } else {
            String::new()
        };
        let name = published.map_or("Data", |known| &known.name);
        let digest = if data_sha256.is_empty() { "no digest".into() } else { format!("{data_sha256:.8}") };
        let title = format!("{name}, {} split ({digest}){model}", first.split);

        // For each method, its first config and the keys in which its others differ.
        let configs: Vec<_> = all.iter().map(|results| json!(results.config)).collect();
        let mut by_method = HashMap::new();
        for config in &configs {
            let (first, keys) = by_method.entry(&config["method"]).or_insert((config, HashSet::new()));
            keys.extend(changed_keys(config, first));
        }
        let labelled = |(results, config): (Results, &Value)| {
            let mut keys: Vec<_> = results.unusual_keys.iter().map(String::as_str).collect();
            keys.extend((!["", DEFAULT_MODEL].contains(&results.config.model.as_str())).then_some("model"));
            keys.extend(&by_method[&config["method"]].1);
            keys.retain(|&key| key != "seeds" && (key != "model" || !has_one_model));
            let shown = settings(config).filter(|(key, _)| keys.contains(key));
            let label = plain(&config["method"])
                + &shown.map(|(key, value)| format!(", {key}={value}")).collect::<String>();
            Labelled { label, results }
        };
        Self { title, experiments: all.into_iter().zip(&configs).map(labelled).collect(), published }
    }

    /// The most tasks that any row has.
    pub fn tasks(&self) -> usize {
        self.experiments.iter().map(|experiment| experiment.results.mean.len()).max().unwrap_or(0)
    }
}

/// A config's keys and values.
pub fn settings(config: &Value) -> impl Iterator<Item = (&str, String)> {
    config.as_object().into_iter().flatten().map(|(key, value)| (&key[..], plain(value)))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
