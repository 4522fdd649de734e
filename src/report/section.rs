//! The experiments on one set of data, and labels that tell them apart.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::published::Published;
use crate::data::Family;
use crate::encoder::EncoderConfig;
use crate::method::RelataConfig;
use crate::protocol::{ContinualConfig, Method, Results, changed_keys};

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
        let has_one_model = all.iter().all(|results| results.config.encoder.model == first.encoder.model);
        let model = if has_one_model { format!(", {}", first.encoder.model) } else { String::new() };
        let name = published.map_or("Data", |known| &known.name);
        let title = format!("{name}, {} split ({data_sha256:.8}){model}", first.split);

        // For each method, its first config and the keys in which its others differ.
        let configs: Vec<_> = all.iter().map(|results| json!(results.config)).collect();
        let mut by_method = HashMap::new();
        for config in &configs {
            let (first, keys) = by_method.entry(&config["method"]).or_insert((config, HashSet::new()));
            keys.extend(changed_keys(config, first));
        }
        let labelled = |(results, config): (Results, &Value)| {
            let mut keys = unusual_keys(&results, config);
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

/// The keys that are not at the method's defaults. Results do not say whether the model was a decoder, nor in version 1
/// which benchmark it was, so the nearest defaults count.
fn unusual_keys<'a>(Results { config, relations, .. }: &Results, written: &'a Value) -> Vec<&'a str> {
    let against = |(family, is_decoder)| {
        let defaults = ContinualConfig {
            encoder: EncoderConfig::default(),
            joint: config.method == Method::Joint,
            sirus: config.method.training(family, is_decoder, &config.encoder),
            relata: RelataConfig::default(),
            ..config.clone()
        };
        changed_keys(written, &json!(defaults)).collect()
    };
    let families =
        if relations.is_empty() { vec![Family::FewRel, Family::Tacred] } else { vec![Family::of(relations)] };
    let kinds = families.into_iter().flat_map(|family| [(family, false), (family, true)]);
    kinds.map(against).min_by_key(Vec::len).expect("there is a family")
}
