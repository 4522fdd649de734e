//! `relata evaluate`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use relata::report::{Evaluation, Marker};
use relata::store::{CrossValidation, Predicted};

use super::learn::StoreProgress;
use super::open_input;
use super::predict::Common;
use super::stderr::{Progress, Unit, say};

#[derive(Args)]
pub struct Evaluate {
    /// A store
    store: PathBuf,
    /// Labelled examples, in any format; - for standard input [default: cross-validate on the store's own]
    examples: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    common: Common,
}

impl Evaluate {
    pub fn run(&self) -> Result<()> {
        let evaluation = match &self.examples {
            Some(path) => self.on_file(path)?,
            None => self.on_own_examples()?,
        };
        let text = if self.json { serde_json::to_string(&evaluation)? + "\n" } else { evaluation.tables() };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn on_file(&self, path: &Path) -> Result<Evaluation> {
        let input = open_input(path)?;
        let path = input.path().to_owned();
        let predictor = self.common.open(&self.store)?;
        let mut marker = Marker::new(predictor.relations());
        let progress = Progress::new("evaluating", Unit::Named("pairs"));
        let mut learned = 0;
        self.common.answer(&predictor, input, |batch, done| {
            for Predicted { record, mention, answer, .. } in batch {
                let labels =
                    record.labels_of(&mention).map_err(|message| record.place.error(&path, message))?;
                marker.add_answer(&labels, &answer);
                learned += usize::from(predictor.has_learned(mention.text()));
            }
            progress.show(done as u64, None);
            Ok(())
        })?;
        drop(progress);
        let evaluation = marker.evaluate();
        ensure!(evaluation.count > 0, "{}: there is no example in it", path.display());
        if let Some(first) = marker.unknown_labels().first() {
            let count = marker.unknown_labels().len();
            say(format_args!(
                "labels that the store does not know, and whose right answer is none: {count}, such as {first:?}"
            ));
        }
        if learned > 0 {
            say(format_args!(
                "note: the store has learned the sentences of {learned} of these {} pairs, so the scores are too high; \
                 without a file, `relata evaluate` cross-validates",
                evaluation.count
            ));
        }
        Ok(evaluation)
    }

    fn on_own_examples(&self) -> Result<Evaluation> {
        let device = self.common.device.open()?;
        let progress = Progress::new("cross-validating", Unit::Named("folds"));
        let mut outcome = CrossValidation::run(&self.store, &device, StoreProgress::new(), |done, all| {
            progress.count(done, all)
        })?;
        for pair in &mut outcome.pairs {
            pair.answer = self.common.by_rule(pair.answer.clone());
        }
        Ok(outcome.evaluate())
    }
}
