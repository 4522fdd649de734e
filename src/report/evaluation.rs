//! Scoring answers against labels.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::markdown;
use crate::data::Relation;

/// How often each relation, or none, was answered for each, or for none.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// By label and answer.
    counts: BTreeMap<(Option<usize>, Option<usize>), usize>,
    /// How many of those labels were further ones of a pair.
    further_labels: usize,
}

/// Scores in percent. As on TACRED, "no relation" is not a class in any F1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// How many pairs there were.
    pub count: usize,
    /// The share that was right, those of no relation included.
    pub accuracy: f64,
    /// The share of the answers with a relation that were right.
    pub precision: f64,
    /// The share of the labelled facts that were found.
    pub recall: f64,
    /// Their harmonic mean.
    pub micro_f1: f64,
    /// The mean of the relations' F1.
    pub macro_f1: f64,
    /// The official score of SemEval-2010 Task 8, if the labels are that task's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub semeval_f1: Option<f64>,
    /// Over the answers with a relation, by how many points their confidence misses the share that is right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calibration_error: Option<f64>,
    /// Each relation that was a label or an answer.
    pub relations: Vec<RelationScore>,
    /// The ten commonest mistakes.
    pub confusions: Vec<Confusion>,
    /// After cross-validation, the examples that look mislabelled, the likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubts: Option<Vec<Doubt>>,
}

/// An example that looks mislabelled. `None` is no relation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Doubt {
    /// Its sentence.
    pub text: String,
    /// The subject.
    pub head: String,
    /// The object.
    pub tail: String,
    /// Its label.
    pub expected: Option<String>,
    /// What the other examples suggest.
    pub answered: Option<String>,
    /// The confidence in that.
    pub confidence: f32,
}

/// One relation's scores.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RelationScore {
    /// Its label.
    pub relation: String,
    /// How many examples had it.
    pub count: usize,
    /// The share of its answers that were right.
    pub precision: f64,
    /// The share of its examples that got it.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
}

/// One kind of mistake. `None` is no relation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Confusion {
    /// The label.
    pub expected: Option<String>,
    /// The answer.
    pub answered: Option<String>,
    /// How often.
    pub count: usize,
}

impl Tally {
    /// Counts one example.
    pub fn add(&mut self, expected: Option<usize>, answered: Option<usize>) {
        *self.counts.entry((expected, answered)).or_default() += 1;
    }

    /// Counts a further label of the latest example, which one answer could not also give.
    pub(super) fn add_missed(&mut self, expected: usize) {
        self.add(Some(expected), None);
        self.further_labels += 1;
    }

    /// `relations` are those that the numbers refer to.
    pub fn evaluate(&self, relations: &[Relation]) -> Evaluation {
        let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
        // For each relation: right answers, labels and answers.
        let mut counts = vec![[0; 3]; relations.len()];
        let mut all = 0;
        let mut right = 0;
        for (&(expected, answered), &count) in &self.counts {
            for (column, relation) in
                [expected.filter(|_| expected == answered), expected, answered].into_iter().enumerate()
            {
                relation.inspect(|&relation| counts[relation][column] += count);
            }
            all += count;
            right += if expected == answered { count } else { 0 };
        }
        let score = |(relation, &[hits, labels, answers]): (&Relation, &[usize; 3])| {
            let precision = percent(hits, answers);
            let recall = percent(hits, labels);
            let f1 = percent(2 * hits, labels + answers);
            (labels + answers > 0).then(|| RelationScore {
                relation: relation.id.clone(),
                count: labels,
                precision,
                recall,
                f1,
            })
        };
        let scores: Vec<_> = relations.iter().zip(&counts).filter_map(score).collect();
        let [hits, labels, answers] =
            [0, 1, 2].map(|column| counts.iter().map(|counts| counts[column]).sum::<usize>());

        let mut mistakes: Vec<_> =
            self.counts.iter().filter(|((expected, answered), _)| expected != answered).collect();
        mistakes.sort_by_key(|&(_, &count)| Reverse(count));
        let label = |relation: Option<usize>| relation.map(|relation| relations[relation].id.clone());
        let confusion = |(&(expected, answered), &count): (&(_, _), _)| Confusion {
            expected: label(expected),
            answered: label(answered),
            count,
        };
        let pairs = all - self.further_labels;
        Evaluation {
            count: pairs,
            accuracy: percent(right, pairs),
            precision: percent(hits, answers),
            recall: percent(hits, labels),
            semeval_f1: None,
            calibration_error: None,
            doubts: None,
            micro_f1: percent(2 * hits, labels + answers),
            macro_f1: scores.iter().fold(0.0, |sum, score| sum + score.f1) / scores.len().max(1) as f64,
            confusions: mistakes.into_iter().take(10).map(confusion).collect(),
            relations: scores,
        }
    }
}

impl Evaluation {
    /// The totals, the relations and the confusions, in Markdown.
    pub fn tables(&self) -> String {
        let Self { count, accuracy, precision, recall, micro_f1, macro_f1, .. } = self;
        let scores = self.relations.iter().map(|RelationScore { relation, count, precision, recall, f1 }| {
            [
                relation.clone(),
                count.to_string(),
                format!("{precision:.2}"),
                format!("{recall:.2}"),
                format!("{f1:.2}"),
            ]
        });
        let mut text = format!(
            "{count} examples: accuracy {accuracy:.2}, micro F1 {micro_f1:.2}, macro F1 {macro_f1:.2}\n"
        );
        text += &format!("Over all pairs: precision {precision:.2}, recall {recall:.2}\n");
        if let Some(f1) = self.semeval_f1 {
            text += &format!("SemEval-2010 Task 8's official score: macro F1 {f1:.2}\n");
        }
        if let Some(error) = self.calibration_error {
            text += &format!("Calibration error of the facts' confidence: {error:.2} points\n");
        }
        text.push('\n');
        text += &markdown(["Relation", "Examples", "Precision", "Recall", "F1"], scores);
        let name = |label: &Option<String>| label.clone().unwrap_or("(none)".into());
        if !self.confusions.is_empty() {
            let rows = self
                .confusions
                .iter()
                .map(|mistake| [name(&mistake.expected), name(&mistake.answered), mistake.count.to_string()]);
            text += &format!("\n{}", markdown(["Label", "Answer", "Times"], rows));
        }
        if let Some(doubts) = self.doubts.as_ref().filter(|doubts| !doubts.is_empty()) {
            let rows = doubts.iter().map(|Doubt { text, head, tail, expected, answered, confidence }| {
                [
                    head.clone(),
                    tail.clone(),
                    name(expected),
                    name(answered),
                    format!("{confidence:.2}"),
                    text.clone(),
                ]
            });
            text += "\nThese examples look mislabelled.\n\n";
            text += &markdown(["Head", "Tail", "Label", "Answer", "Confidence", "Sentence"], rows);
        }
        text
    }
}
